// Draws the board. Elements last as long as what they show, so focus and clicks survive an update.
import { deathOf, numberOf } from './playground.mjs';

const EARLIER_LINES = 40;

export const find = (selector, within = document) => within.querySelector(selector);

/** Only ever text, and only when it differs, so that a selection stays. */
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Makes a list's children match `items`, with one copy of the template for each key. */
function drawList(list, template, items, keyOf, draw) {
  const keys = new Set(items.map(keyOf));
  for (const child of [...list.children]) if (!keys.has(child.dataset.key)) child.remove();
  const existing = new Map([...list.children].map((child) => [child.dataset.key, child]));
  let next = list.firstElementChild;
  for (const item of items) {
    const element = existing.get(keyOf(item)) ?? find(template).content.firstElementChild.cloneNode(true);
    element.dataset.key = keyOf(item);
    if (element === next) next = next.nextElementSibling;
    else list.insertBefore(element, next);
    draw(element, item);
  }
}

function drawMessage(element, message, ...notes) {
  setText(find('.number', element), numberOf(message));
  setText(find('.text', element), message.content.toString());
  setText(find('.note', element), notes.filter(Boolean).join(', '));
}

const redelivered = ({ fields }) => fields.redelivered && 'redelivered';
const timeLeft = ({ expiresIn }) => expiresIn !== undefined && `${Math.ceil(expiresIn / 1000)} s left`;

function drawConsumer(element, { name, held }, prefetch) {
  setText(find('h3', element), `Consumer ${name}`);
  setText(find('.load', element), `holds ${held.length}${prefetch ? ` of ${prefetch}` : ''}`);
  find('button', element).ariaLabel = `Kill consumer ${name}`;
  const keyOf = (message) => `${numberOf(message)} ${message.deliveryTag}`;
  drawList(find('ol', element), '#delivery', held, keyOf, (card, message) => {
    drawMessage(card, message, redelivered(message));
    card.dataset.tag = message.deliveryTag;
    for (const button of card.querySelectorAll('button'))
      button.ariaLabel = `${button.textContent} ${numberOf(message)}`;
  });
}

/** If the focused button goes with its message or its consumer, the nearest one like it takes over. */
function keepingFocus(change) {
  const focused = document.activeElement;
  const alike = () => [...document.querySelectorAll(`[data-action="${focused.dataset.action}"]`)];
  const place = alike().indexOf(focused);
  change();
  if (focused.isConnected) return;
  const fallback = focused.dataset.action === 'kill' ? '#add' : '#publish button';
  const heir = alike()[place] ?? alike().at(-1) ?? find(fallback);
  heir.focus({ preventScroll: !wasKeyboard });
}

/** A tap should not scroll the page to wherever the focus goes. */
let wasKeyboard = false;
for (const type of ['keydown', 'pointerdown']) {
  addEventListener(type, () => {
    wasKeyboard = type === 'keydown';
  });
}

export function drawBoard({ counts, ready, consumers, dead, prefetch }) {
  keepingFocus(() => {
    for (const [id, count] of Object.entries(counts)) setText(find(`#${id} .count`), String(count));
    drawList(find('#ready ol'), '#message', ready, numberOf, (card, message) =>
      drawMessage(card, message, redelivered(message), timeLeft(message)),
    );
    drawList(
      find('#unacked ul'),
      '#consumer',
      consumers,
      ({ name }) => name,
      (element, consumer) => drawConsumer(element, consumer, prefetch),
    );
    drawList(find('#dead ol'), '#message', dead, numberOf, (card, message) =>
      drawMessage(card, message, deathOf(message)),
    );
  });
}

/** Shows the sentences of one step, and moves those of the step before to the list below. */
export function drawStory(sentences) {
  const [latest, earlier] = [find('#latest'), find('#earlier')];
  if (latest.textContent)
    earlier.prepend(Object.assign(document.createElement('li'), { textContent: latest.textContent }));
  earlier.children[EARLIER_LINES]?.remove();
  latest.textContent = sentences.join(' ');
}

/** Shows a text in place of the board, or with no text the board. */
export function drawNotice(text = '') {
  setText(find('#notice'), text);
  find('main').hidden = text !== '';
}
