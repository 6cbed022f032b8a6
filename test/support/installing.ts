/** The manifest of a scripted agent whose install runs `command`. */
export const installing = (command, more = '') => ({
  'berthage.yaml': `command: node worker.js\ninstall: ${JSON.stringify(command)}\n${more}`,
});
