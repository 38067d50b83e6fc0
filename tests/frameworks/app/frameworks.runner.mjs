// For Jest and Vitest, whose `test` is a global.
import { register } from './scenarios/stage.mjs';

for (const name of process.env.FRAMEWORKS.split(',')) {
  register(test, name, (await import(`./scenarios/${name}.mjs`)).default);
}
