export const EXIT = { failed: 1, usage: 2, signedOut: 4 } as const;

/** Ends the command with a message and no stack. */
export class Failure extends Error {
  constructor(
    message: string,
    readonly exitCode: number = EXIT.failed,
  ) {
    super(message);
  }
}

export class UsageFailure extends Failure {
  constructor(message: string) {
    super(message, EXIT.usage);
  }
}
