import { expect, test } from 'vitest';
import { readEnvFile } from './env-file';

const PEM = '-----BEGIN KEY-----\nMIIE+/x\n\n# inside\nabc==\n-----END KEY-----';

function read(text) {
  const { variables, problems } = readEnvFile(text);
  const values = Object.fromEntries(variables.map(({ name, value }) => [name, value]));
  return { values, problems: problems.map(({ message }) => message) };
}

test.each([
  ['a line of spaces', 'APP_A=1\n  \nAPP_B=2', { APP_A: '1', APP_B: '2' }],
  ['any line end', 'A=1\r\nB=2\rC=3\n', { A: '1', B: '2', C: '3' }],
  ['two files with byte-order marks, joined', '\ufeffA=1\n\ufeff# note\n\ufeffB=2', { A: '1', B: '2' }],
  ['export and spaces', 'export A=1\n\tB = two words  \nexport=3', { A: '1', B: 'two words', export: '3' }],
  ['comments', '# A="1\n  # it\'s\nB=2 # a#b\nC="3"# "three"\nD= # none', { B: '2', C: '3', D: '' }],
  ['# in quotes', 'A="a#b"\nB=\'#fff\'\nC=`a # b`', { A: 'a#b', B: '#fff', C: 'a # b' }],
  ['quotes in values', 'A=\'{"a": 1}\'\nB=it\'s\nC="{"a":1}"', { A: '{"a": 1}', B: "it's", C: '{"a":1}' }],
  ['signs in values', 'A=x://u:p@h/?a=b==\nB=$A', { A: 'x://u:p@h/?a=b==', B: '$A' }],
  ['escapes', 'A="a\\nb"\nB=\'a\\nb\'', { A: 'a\nb', B: 'a\\nb' }],
  ['a key of several lines', `A=\nKEY="${PEM}"\nB=2`.replaceAll('\n', '\r\n'), { A: '', KEY: PEM, B: '2' }],
  ['the same line twice', 'A=1\nA=1', { A: '1' }],
])('a .env file with %s is read whole', (_, text, values) => {
  expect(read(text)).toEqual({ values, problems: [] });
});

test.each([
  ['hunter2', 'is not NAME=value'],
  ['MY KEY=hunter2', 'is not NAME=value'],
  ['=hunter2', 'is not NAME=value'],
  ['password: hunter2', 'is not NAME=value'],
  ['hunter2:', 'is not NAME=value'],
  ['hunter2==', 'is not NAME=value'],
  ['export', 'is not NAME=value'],
  ['__proto__=hunter2', 'is not NAME=value'],
  ['X=hunter2#3', 'has a #'],
  ['X=#hunter2', 'has a #'],
  ['X="hunter2', 'has a quote that is not closed'],
  ['X="hunter2" more', 'has a quote that is not closed'],
  ['X="{"a":"hunter2#3"}"', 'has a quote that is not closed'],
  ['X="{\\"a\\":\\"hunter2\\"}"', 'has a backslash before a quote'],
  ['B=hunter2', 'is overridden by line 4'],
])('the line %s is reported by its number alone, and its neighbours are kept', (line, cause) => {
  const { values, problems } = read(`A="one\ntwo"\n${line}\nB="2"\n`);
  expect(values).toMatchObject({ A: 'one\ntwo', B: '2' });
  expect(problems).toEqual([expect.stringContaining(`Line 3 ${cause}`)]);
  expect(problems[0]).not.toContain('hunter2');
});
