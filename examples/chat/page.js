/* global document */
import { Berthage } from './client.js';

const log = document.querySelector('[role=log]');
const form = document.querySelector('form');

function add(parent, tag, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

const showError = (error) => add(log, 'p', { className: 'error', textContent: error.message });

/** Shows the call that waits for approval. Naming the wait's step keeps a late click from answering another question. */
function askForApproval(run, wait, { tool, input }) {
  const question = add(log, 'p', { textContent: `Allow ${tool} with ${JSON.stringify(input)}? ` });
  for (const [textContent, approved] of Object.entries({ Approve: true, Deny: false })) {
    const onclick = () => run.signal(wait.name, { approved }, { stepId: wait.id }).catch(showError);
    add(question, 'button', { textContent, onclick });
  }
  return question;
}

async function chat(message) {
  add(log, 'p', { className: 'question', textContent: message });
  const response = await fetch('/chats', { method: 'POST', body: JSON.stringify({ message }) });
  if (!response.ok) throw new Error(await response.text());
  const { url, runId, token } = await response.json();

  // From here on, the page talks to Berthage itself.
  const run = new Berthage({ url, token }).run(runId);
  const shownByStep = new Map();
  const callsBySignal = new Map();
  for await (const event of run.follow()) {
    const { type, stepId, value, step } = event;
    if (type === 'chunk' && typeof value === 'string') {
      if (!shownByStep.has(stepId)) shownByStep.set(stepId, add(log, 'p', { className: 'answer' }));
      shownByStep.get(stepId).append(value);
    } else if (type === 'reset') {
      shownByStep.get(stepId)?.replaceChildren();
    } else if (step?.name === 'approval_request' && step.status === 'completed') {
      const { input: call, result: signalName } = await run.step(step.id);
      callsBySignal.set(signalName, call);
    } else if (step?.kind === 'signal') {
      shownByStep.get(step.id)?.remove();
      if (step.status === 'waiting') shownByStep.set(step.id, askForApproval(run, step, callsBySignal.get(step.name)));
    }
  }
  await run.result();
}

form.addEventListener('submit', async (event) => {
  event.preventDefault();
  const [message, send] = form.elements;
  send.disabled = true;
  await chat(message.value).catch(showError);
  send.disabled = false;
});
