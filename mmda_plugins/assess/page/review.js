// The blind review. Sides and order are drawn when the page opens, and nothing tells them until the review is over.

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

function startReview(pairs) {
  const element = (id) => document.getElementById(id);
  const random = () => crypto.getRandomValues(new Uint32Array(1))[0];
  const trials = pairs
    .map((pair) => ({ pair, rank: random(), sides: random() % 2 ? ['before', 'after'] : ['after', 'before'] }))
    .sort((one, other) => one.rank - other.rank);
  const answers = []; // 'before', 'after' or 'tie'
  const count = (answer) => answers.filter((given) => given === answer).length;
  const decided = () => evidence(count('after'), count('before')) >= EVIDENCE_NEEDED;
  let stage = 'intro';

  function enter(next) {
    stage = next;
    for (const id of ['intro', 'trial', 'result']) element(id).hidden = id !== stage;
  }

  function show() {
    const { pair, sides } = trials[answers.length];
    ['left', 'right'].forEach((id, side) => {
      const photo = element(id).querySelector('img');
      photo.src = pair[sides[side]];
      photo.style.setProperty('--photo', `url(${pair.image})`);
    });
    element('count').textContent = `Image ${answers.length + 1} of at most ${trials.length}`;
    element('undo').disabled = !answers.length;
  }

  function finish() {
    const [wins, losses] = [count('after'), count('before')];
    const verdict = !answers.length ? 'Not reviewed' : !decided() ? 'Cannot tell' : wins > losses ? 'Better' : 'Worse';
    element('result').className = verdict.toLowerCase().replace(' ', '-');
    element('review-verdict').textContent = verdict;
    element('review-counts').textContent = answers.length
      ? `You preferred "after" on ${wins} images and "before" on ${losses}, and saw no difference on ${count('tie')}. ` +
        (decided()
          ? 'If the two were equally good, fewer than 1 review in 20 would end with a verdict.'
          : 'That could be chance. Label a few images to measure the difference.')
      : 'The review is closed, because it is no longer blind. Someone who has not seen the pictures can open this file and take it.';
    enter('result');
    element('rest').open = true;
  }

  function answer(side) {
    answers.push(side === null ? 'tie' : trials[answers.length].sides[side]);
    if (decided() || answers.length === trials.length) finish();
    else show();
  }

  const actions = {
    left: () => answer(0),
    right: () => answer(1),
    tie: () => answer(null),
    undo: () => (answers.pop(), show()),
    stop: finish,
    bare: () => element('bare').setAttribute('aria-pressed', element('trial').classList.toggle('bare')),
  };
  const keys = { ArrowLeft: 'left', ArrowRight: 'right', ArrowDown: 'tie', Backspace: 'undo', ArrowUp: 'bare' };

  for (const [id, action] of Object.entries(actions)) {
    // The second click of a double click would answer for an image that the reader has not seen.
    const answering = ['left', 'right', 'tie'].includes(id);
    element(id).addEventListener('click', (event) => stage === 'trial' && !(answering && event.detail > 1) && action());
  }
  document.addEventListener('keydown', (event) => {
    if (stage !== 'trial' || !keys[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    if (!event.repeat) actions[keys[event.key]]();
  });
  element('start').addEventListener('click', () => {
    enter('trial');
    show();
    element('review').scrollIntoView();
  });
  element('rest').addEventListener('toggle', () => element('rest').open && stage !== 'result' && finish());
  element('review').hidden = false;
}
