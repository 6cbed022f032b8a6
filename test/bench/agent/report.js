import { get } from 'node:http';

/** Tells the benchmark which process has started this step, and ends when it is answered. */
export function report(url) {
  const who = process.env.BERTHAGE_WORKER_ID ?? process.pid;
  return new Promise((resolve, reject) => {
    get(`${url}/${who}`, (response) => resolve(response.resume().statusCode)).on('error', reject);
  });
}
