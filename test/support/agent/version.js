// A test replaces this file to deploy other code.
export const prefix = '';
export const atStartUp = undefined;
