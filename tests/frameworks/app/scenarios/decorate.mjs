/** Applies a method's decorator, as TypeScript would. */
export function decorate(Class, method, decorator) {
  decorator(Class.prototype, method, Object.getOwnPropertyDescriptor(Class.prototype, method));
}
