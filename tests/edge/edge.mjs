import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { startWorkerd } from '../../js-examples/edge/workerd.mjs';

const entry = fileURLToPath(new URL('worker/index.mjs', import.meta.url));

/** The test worker in a workerd of its own. `start` after `kill` finds the same objects. */
export class Edge {
  folder = mkdtempSync(join(tmpdir(), 'leveret-edge-'));

  /** One that is running, and is removed when the test ends. */
  static async during(context, settings) {
    const edge = new Edge();
    context.after(() => edge.remove());
    await edge.start(settings);
    return edge;
  }

  async start(settings = this.settings) {
    this.settings = settings;
    this.workerd = await startWorkerd({
      entry,
      folder: this.folder,
      className: 'Subject',
      binding: 'SUBJECT',
      ...settings,
    });
  }

  async kill() {
    await this.workerd?.kill();
  }

  async remove() {
    await this.kill();
    rmSync(this.folder, { recursive: true, force: true });
  }

  /** Runs an action of worker/index.mjs. */
  async call(object, action, input) {
    const response = await fetch(`${this.workerd.url}/${object}/${action}`, {
      method: 'POST',
      body: JSON.stringify({ input }),
    });
    if (!response.ok) throw new Error(`workerd answered ${response.status}: ${await response.text()}`);
    const { result, error } = await response.json();
    if (error) throw new Error(error);
    return result;
  }

  /** @param door `login` or `trusted` */
  socketUrl(object, door, login) {
    return `${this.workerd.url.replace('http://', login ? `ws://${login}@` : 'ws://')}/${object}/${door}?vhost=/`;
  }
}
