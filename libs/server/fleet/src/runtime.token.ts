/** The injection token of the `Runtime`. */
export const RUNTIME = Symbol('runtime');
