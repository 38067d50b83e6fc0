import { h } from '../dom';
import { hintCard, listing, searchBox } from '../parts';
import { listScreen } from './list';

const NONE = 'No hints. One appears when a client acks twice, stalls, requeues in a loop or loses a dead letter.';

export const hintsScreen = () =>
  listScreen('hints', {
    title: 'Hints',
    controls: searchBox('Find a hint'),
    below: (page) => listing(page, 'hint', h('div', { class: 'stack tight' }, page.rows.map(hintCard)), NONE),
  });
