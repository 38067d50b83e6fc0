import { h, patch } from './dom';
import { clockTime } from './format';
import { quiet } from './parts';

/** Keeps track of something that costs the broker too much to ask for on every poll. */
export class Snapshot {
  private readonly age = quiet();
  private readonly button = h('button', { type: 'button' }, 'Look again');
  readonly controls = [this.age, this.button];
  private takenFor: string | undefined;

  constructor() {
    this.button.addEventListener('click', () => this.retake());
  }

  get isCurrent(): boolean {
    return this.takenFor === location.hash;
  }

  markTaken(): void {
    this.takenFor = location.hash;
    patch(this.age, `as of ${clockTime(Date.now())}`);
  }

  retake(): void {
    this.takenFor = undefined;
    dispatchEvent(new Event('stale'));
  }
}
