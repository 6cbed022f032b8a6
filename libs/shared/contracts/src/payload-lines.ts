/** On a channel, this stands for a payload that follows the message on a line of its own. It is not JSON, so no payload equals it. */
export const ON_NEXT_LINE = '+';

/** The most that the lines after one message may have together. */
export const MAX_PAYLOAD_LINES_BYTES = 1024 * 1024;
