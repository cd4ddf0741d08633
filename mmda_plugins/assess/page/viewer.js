// A click on a picture opens it as large as the window. Its figure's other views take the same place, so that flipping
// between them shows what differs.

const MOST_ZOOM = 8;

function startViewer() {
  const [viewer, stage] = [element('viewer'), element('stage')];
  let views = [];
  let current = 0;
  let zoom = 1;

  function showView(index) {
    const { scrollLeft, scrollTop } = stage;
    current = (index + views.length) % views.length;
    stage.replaceChildren(views[current].frame.cloneNode(true));
    stage.scrollTo(scrollLeft, scrollTop);
    [...element('views').children].forEach((button, at) => button.setAttribute('aria-pressed', at === current));
  }

  // The point (x, y) of the window comes to the middle of the stage. By default, the middle stays where it is.
  function setZoom(next, x, y) {
    const [area, old] = [stage.getBoundingClientRect(), stage.firstChild.getBoundingClientRect()];
    const across = ((x ?? area.x + area.width / 2) - old.x) / old.width;
    const down = ((y ?? area.y + area.height / 2) - old.y) / old.height;
    zoom = Math.min(Math.max(next, 1), MOST_ZOOM);
    stage.style.setProperty('--zoom', zoom);
    stage.classList.toggle('zoomed', zoom > 1);
    const { width, height } = stage.firstChild.getBoundingClientRect();
    stage.scrollTo(across * width - area.width / 2, down * height - area.height / 2);
  }

  function open(clicked) {
    const figure = clicked.closest('figure');
    const buttons = [...figure.querySelectorAll('.view')];
    views = buttons.map((button) => ({ caption: button.dataset.caption, frame: button.querySelector('.frame') }));
    if (!figure.querySelector('.image')) views.push({ caption: 'Image', frame: views[0].frame.cloneNode(false) });
    element('views').replaceChildren();
    views.forEach(({ caption }, index) => {
      const button = element('views').appendChild(document.createElement('button'));
      button.textContent = caption;
      button.addEventListener('click', () => showView(index));
    });
    element('viewer-legend').replaceChildren(clicked.closest('.example, #trial').querySelector('.legend').cloneNode(true));
    stage.style.cssText = figure.style.cssText;
    viewer.showModal();
    element('close').focus();
    showView(buttons.indexOf(clicked));
    setZoom(1);
  }

  for (const view of document.querySelectorAll('.view')) view.addEventListener('click', () => open(view));
  stage.addEventListener('click', (event) => setZoom(zoom > 1 ? 1 : 3, event.clientX, event.clientY));
  element('zoom-in').addEventListener('click', () => setZoom(zoom * 2));
  element('zoom-out').addEventListener('click', () => setZoom(zoom / 2));
  element('close').addEventListener('click', () => viewer.close());
  element('tags').addEventListener('click', () => {
    element('tags').setAttribute('aria-pressed', stage.classList.toggle('tags'));
  });
  viewer.addEventListener('keydown', (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    showView(current + step);
  });
}
