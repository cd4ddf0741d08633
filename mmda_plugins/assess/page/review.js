// The blind review. Sides and order are drawn once, and nothing tells them until the review is over.

const EVIDENCE_NEEDED = 1 / 0.05;

// The likelihood ratio of "the reader prefers one model with a probability that is uniform on 0..1" to "a fair coin":
// 2^n · wins! · losses! / (n + 1)!. Under a fair coin it is a martingale, so it ever reaches 1 / α with a probability
// of α at most (Ville's inequality), wherever the reader stops.
function evidence(wins, losses) {
  let ratio = 1;
  for (let k = 1; k <= wins; k++) ratio *= (2 * k) / (k + 1);
  for (let k = 1; k <= losses; k++) ratio *= (2 * k) / (wins + k + 1);
  return ratio;
}

// All that is shown follows from this, and the browser keeps it.
function newReview(images) {
  const random = () => crypto.getRandomValues(new Uint32Array(1))[0];
  const trials = Array.from({ length: images }, (_, image) => ({ image, rank: random(), afterSide: random() % 2 }));
  trials.sort((one, other) => one.rank - other.rank);
  return { trials, answers: [], started: false, stopped: false, revealed: false }; // an answer is 'before', 'after' or 'tie'
}

function startReview(storageKey) {
  const templates = element('review').querySelectorAll('template');
  const measured = { verdict: element('verdict').textContent, tone: element('headline').className };
  let state = newReview(templates.length);

  // A browser may forbid storage. The review then works, until the page is closed.
  function withStorage(use) {
    try {
      use(localStorage);
    } catch {
      element('kept').textContent = 'This browser lets the page store nothing, so a reload will drop your answers.';
    }
  }
  const load = () => withStorage((storage) => (state = JSON.parse(storage.getItem(storageKey)) ?? state));

  const count = (answer) => state.answers.filter((given) => given === answer).length;
  const decided = () => evidence(count('after'), count('before')) >= EVIDENCE_NEEDED;

  function stage() {
    if (state.revealed || state.stopped || decided() || state.answers.length === state.trials.length) return 'result';
    return state.started ? 'trial' : 'intro';
  }

  function showPlain(plain) {
    element('pair').classList.toggle('plain', plain);
    element('plain').setAttribute('aria-pressed', plain);
  }

  function showTrial() {
    const { image, afterSide } = state.trials[state.answers.length];
    const content = templates[image].content.cloneNode(true);
    const [before, after, difference] = content.querySelectorAll('.frame');
    const frames = afterSide ? [before, after, difference] : [after, before, difference];
    element('pair').querySelectorAll('.view').forEach((view, index) => view.replaceChildren(frames[index]));
    element('pair').style.cssText = templates[image].style.cssText;
    element('pair-legend').replaceChildren(content.querySelector('.legend'));
    element('count').textContent = `Image ${state.answers.length + 1} of at most ${state.trials.length}`;
    element('undo').disabled = !state.answers.length;
    showPlain(false);
  }

  function showResult(verdict, counts) {
    element('result').className = (verdict ?? '').replace(' ', '-');
    element('review-verdict').textContent = verdict ? verdict[0].toUpperCase() + verdict.slice(1) : 'Not reviewed';
    const chance = decided()
      ? 'If the two were equally good, fewer than 1 review in 20 would end with a verdict.'
      : 'That could be chance.';
    const closed = state.revealed ? 'The review is closed, because it is no longer blind.' : '';
    element('review-counts').textContent = verdict ? `${counts} ${chance} ${closed}` : closed;
    element('back').hidden = state.revealed;
    element('back').textContent = state.stopped ? 'Go on with the review' : 'Undo the last answer';
  }

  // Without a verdict from the review, the headline stays what the labels gave.
  function showHeadline(verdict, counts) {
    const byEye = verdict === 'better' || verdict === 'worse';
    element('verdict').textContent = byEye ? `${element('review-verdict').textContent}, by eye` : measured.verdict;
    element('headline').className = byEye ? `card headline ${verdict}` : measured.tone;
    element('by-eye').hidden = !verdict;
    element('by-eye').textContent = `Your blind review: ${verdict}. ${counts}`;
    const shown = byEye ? verdict : stage() === 'result' ? 'over' : 'waiting';
    for (const one of document.querySelectorAll('[data-advice]')) one.hidden = one.dataset.advice !== shown;
    element('afterwards').textContent = document.querySelector(`[data-advice=${shown}] .use`).textContent;
  }

  function show() {
    for (const id of ['intro', 'trial', 'result']) element(id).hidden = id !== stage();
    const [wins, losses] = [count('after'), count('before')];
    const counts = `You preferred “after” on ${wins} ${wins === 1 ? 'image' : 'images'} and “before” on ${losses}, and saw no difference on ${count('tie')}.`;
    let verdict = null;
    if (decided()) verdict = wins > losses ? 'better' : 'worse';
    else if (stage() === 'result' && state.answers.length) verdict = 'cannot tell';
    if (stage() === 'trial') showTrial();
    if (stage() === 'result') showResult(verdict, counts);
    showHeadline(verdict, counts);
  }

  function change(changes) {
    const earlier = stage();
    Object.assign(state, changes);
    withStorage((storage) => storage.setItem(storageKey, JSON.stringify(state)));
    show();
    if (stage() === earlier || state.revealed) return;
    element(stage()).focus({ preventScroll: true });
    element('review').scrollIntoView();
  }

  function answer(side) {
    const { afterSide } = state.trials[state.answers.length];
    const preferred = side === afterSide ? 'after' : 'before';
    change({ answers: [...state.answers, side === null ? 'tie' : preferred] });
  }

  const undo = () => change(state.stopped ? { stopped: false } : { answers: state.answers.slice(0, -1) });
  const actions = {
    start: () => change({ started: true }),
    left: () => answer(0),
    right: () => answer(1),
    tie: () => answer(null),
    plain: () => showPlain(!element('pair').classList.contains('plain')),
    stop: () => change(state.answers.length ? { stopped: true } : { started: false }),
    undo,
    back: undo,
  };
  // None of these scrolls the page, so no key that is pressed to scroll can answer.
  const keys = { arrowleft: 'left', arrowright: 'right', s: 'tie', p: 'plain', backspace: 'undo' };

  // Whether the reader is looking at the review: the middle of what it shows is on the screen, with nothing over it.
  function inView() {
    const { top, height } = element(stage() === 'trial' ? 'pair' : stage()).getBoundingClientRect();
    return !element('viewer').open && top + height / 2 > 0 && top + height / 2 < innerHeight;
  }

  for (const [id, action] of Object.entries(actions)) {
    element(id).addEventListener('click', (event) => {
      const byPointer = event.detail > 0;
      if (byPointer || inView()) action();
      // Space, pressed to scroll, would otherwise press this button again.
      if (byPointer && stage() === 'trial') element('trial').focus({ preventScroll: true });
    });
  }
  // The second click of a double click would land on an image, or a button, that the reader has not seen yet.
  let lastClicked = null;
  function dropSecondClick(event) {
    const repeatable = event.target === lastClicked && event.target.closest('#undo, #plain');
    const inReview = [lastClicked, event.target].some((clicked) => element('review').contains(clicked));
    if (event.detail > 1 && inReview && !repeatable) {
      event.preventDefault();
      event.stopPropagation();
    } else lastClicked = event.target;
  }
  document.addEventListener('click', dropSecondClick, true);
  document.addEventListener('keydown', (event) => {
    if (event.repeat && event.key === 'Enter') event.preventDefault(); // a held key would press a button many times
    if (event.repeat || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey || !inView()) return;
    const id = keys[event.key.toLowerCase()];
    if (id && (stage() === 'trial' || (id === 'undo' && !state.revealed))) {
      event.preventDefault();
      actions[id]();
    }
  });
  element('rest').addEventListener('toggle', () => element('rest').open && change({ revealed: true }));
  addEventListener('storage', () => (load(), show())); // the same report, in another tab

  load();
  show();
  element('rest').open = state.revealed;
  element('review').hidden = false;
}
