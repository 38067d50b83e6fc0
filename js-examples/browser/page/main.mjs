// Joins the page's controls to the playground.
import { Playground } from './playground.mjs';
import { drawBoard, drawNotice, drawStory, find } from './view.mjs';

/** Milliseconds between looks at the broker, which expires messages by itself. */
const REFRESH = 250;
const SETTINGS = ['prefetch', 'ttl', 'limit'];

const pause = () => new Promise((resolve) => setTimeout(resolve, REFRESH));
const fail = (error) => drawNotice(`The playground has stopped: ${error.message}. Reload to try again.`);
const sentences = [];

/** Any tab could `connect`, but only the broker's owner can look inside its queues. */
async function openWhenFree() {
  for (;;) {
    try {
      return await Playground.open((sentence) => sentences.push(sentence));
    } catch (error) {
      if (error.code !== 'LEVERET_IN_USE') throw error;
    }
    drawNotice(
      'The playground is open in another tab, which owns the broker. Close that tab, and this one takes over with the same messages.',
    );
    await pause();
  }
}

async function main() {
  const playground = await openWhenFree();
  playground.broker.on('error', fail);

  // One step at a time, so that the board never shows half of one. After a failure, none runs.
  let steps = Promise.resolve();
  const step = (act) => {
    steps = steps.then(async () => {
      await act?.();
      drawBoard(await playground.look());
      if (sentences.length > 0) drawStory(sentences.splice(0));
    });
    steps.catch(fail);
    return steps;
  };

  const { text } = find('#publish').elements;
  const fields = find('#settings').elements;
  for (const [name, value] of Object.entries(await playground.settings())) fields[name].value = value || '';

  addEventListener('submit', (event) => event.preventDefault());
  find('#publish').onsubmit = () => {
    const { value } = text;
    text.value = '';
    step(() => playground.publish(value));
  };
  find('#settings').onsubmit = () => {
    const settings = Object.fromEntries(SETTINGS.map((name) => [name, Number(fields[name].value)]));
    step(() => playground.apply(settings));
  };
  find('#add').onclick = () => step(() => playground.addConsumer());
  find('#purge').onclick = () => step(() => playground.purge());
  find('#unacked ul').onclick = ({ target }) => {
    const { action } = target.dataset;
    if (!action) return;
    const name = target.closest('.consumer').dataset.key;
    if (action === 'kill') step(() => playground.kill(name));
    else step(() => playground.settle(name, Number(target.closest('.message').dataset.tag), action));
  };

  await step();
  drawNotice();
  for (;;) await pause().then(() => step());
}

main().catch(fail);
