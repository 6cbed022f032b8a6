import { execFileSync } from 'node:child_process';
import { join } from 'node:path';

const NEW_CERTIFICATE = 'req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1'.split(' ');

/** A certificate authority of its own, as a hosted database has. `ca` is the path of its certificate. */
export function makeAuthority(folder, name = 'authority') {
  const make = (file, subject, args = []) => {
    const [cert, key] = [join(folder, `${file}.crt`), join(folder, `${file}.key`)];
    const files = ['-out', cert, '-keyout', key];
    execFileSync('openssl', [...NEW_CERTIFICATE, ...files, '-subj', `/CN=${subject}`, ...args], { stdio: 'ignore' });
    return { cert, key };
  };
  const own = make(name, name);
  return {
    ca: own.cert,
    /** Writes `file`.crt and `file`.key, for a host or a user. */
    issue: (file, subject) =>
      make(file, subject, [
        ...['-CA', own.cert, '-CAkey', own.key],
        ...['-addext', 'basicConstraints=CA:FALSE', '-addext', `subjectAltName=DNS:${subject}`],
      ]),
  };
}
