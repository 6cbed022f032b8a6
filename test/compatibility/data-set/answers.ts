/** An input may not survive `JSON.parse`, so `finish` compares its text. An incident's advice is not stored, and may improve. */
const LEFT_OUT = ['input', 'fixes', 'remedy'];

/** Makes each of the reads, so that a later version can be held to the same answers. */
export async function recordAnswers(agent, reads) {
  const answers = [];
  for (const [operation, request] of reads)
    answers.push({ operation, request, body: lastingPartOf((await agent.send(operation, request)).text) });
  return answers;
}

/** Times are left out, because they are moved when a data set is opened. */
function lastingPartOf(json) {
  return JSON.parse(json, (key, value) =>
    LEFT_OUT.includes(key) || /^\d{4}-\d\d-\d\dT/.test(value) ? undefined : value,
  );
}
