import { logIn, type RequestError } from './api';
import { h, patch } from './dom';

export const brand = () => [h('img', { src: 'dashboard/icon.svg', alt: '', width: 24, height: 24 }), 'Leveret'];

/** Takes over the page until someone has logged in. */
export function showLogin(notice: string, onDone: () => void): void {
  const user = h('input', { name: 'username', autocomplete: 'username', autocapitalize: 'none', required: true });
  const password = h('input', { name: 'password', type: 'password', autocomplete: 'current-password', required: true });
  const problem = h('p', { role: 'alert', class: 'bad' }, notice);
  const asGuest = h('button', { type: 'button' }, 'Continue as guest');
  const isLocal = /^(localhost|127\.[\d.]+|\[::1\])$/.test(location.hostname);
  const form = h(
    'form',
    { class: 'card stack' },
    h('h1', { class: 'brand' }, brand()),
    h('label', {}, 'User', user),
    h('label', {}, 'Password', password),
    problem,
    h('button', { class: 'primary' }, 'Log in'),
    isLocal && asGuest,
  );
  function attempt(name: string, secret: string, refusal: string): void {
    patch(problem);
    logIn(name, secret).then(onDone, ({ status, message }: RequestError) =>
      patch(problem, status === 401 ? refusal : message),
    );
  }
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    attempt(user.value, password.value, 'The user or the password is wrong.');
  });
  asGuest.addEventListener('click', () =>
    attempt(
      'guest',
      'guest',
      'This broker does not let guest in. By default, guest ends once it has a user of its own.',
    ),
  );
  document.title = 'Log in · Leveret';
  document.body.replaceChildren(h('main', { class: 'login' }, form));
  user.focus();
}
