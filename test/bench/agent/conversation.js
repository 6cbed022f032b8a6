const STEPS = 20;
const RESULT_LENGTH = 20_000;
const UNSAFE_STEPS = [9, 18];

// Words of unequal frequency, with some quotes and line breaks, so that the text compresses and escapes about as prose does.
let seed = 1;
const random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
const letter = () => 'etaoinshrdlucmfwypvbgk'[Math.floor(22 * random() ** 2)];
const WORDS = Array.from({ length: 2000 }, () => Array.from({ length: 2 + 7 * random() }, letter).join(''));
const word = () => WORDS[Math.floor(WORDS.length * random() ** 3)] + (random() < 0.05 ? '".\n' : ' ');
const TEXT = Array.from({ length: RESULT_LENGTH }, word).join('');

/** What a model or a tool might answer. */
export function answerAt(turn) {
  return { turn, text: TEXT.slice(turn * 3000, turn * 3000 + RESULT_LENGTH) };
}

/** A run shaped like an agent's, for any engine. `step(turn, isUnsafe)` has to journal `answerAt(turn)`. */
export async function converse(number, step) {
  let length = 0;
  for (let turn = 0; turn < STEPS; turn++) length += (await step(turn, UNSAFE_STEPS.includes(turn))).text.length;
  return number + length;
}

export const CONVERSATION_LENGTH = STEPS * RESULT_LENGTH;
