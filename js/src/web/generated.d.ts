// Modules that the build makes.

declare module '#wasm-glue' {
  const glue: import('../host/wasm').Glue;
  export default glue;
}

/** The engine, gzipped, in base64. */
declare module '#wasm-text' {
  const text: string;
  export default text;
}

/** The engine, which workerd compiles when it loads the worker. */
declare module '#wasm-module' {
  const module: WebAssembly.Module;
  export default module;
}
