const ORIGIN = /^[a-z][a-z\d+.-]*:\/\/[^/?#@*\s]+\/?$/i;

/** Checks the option `origins`, and gives each as a browser's `Origin` header has it. */
export function parseOrigins(origins: string[] = []): string[] {
  if (!Array.isArray(origins) || !origins.every((origin) => ORIGIN.test(origin) && URL.canParse(origin))) {
    throw new TypeError(
      "Each of 'origins' must be a scheme and a host, as in 'https://app.example', with no path or *",
    );
  }
  return origins.map((origin) => new URL(origin)).map((url) => `${url.protocol}//${url.host}`);
}
