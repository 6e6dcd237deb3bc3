/** Carries short messages between the processes of one app. Any of them may be lost. */
export interface Channel {
  /** Never throws. */
  send(message: string): Promise<void>;
  /** `onGap` is called whenever listening begins, or begins again, since messages were missed until then. */
  listen(onMessage: (message: string) => void, onGap: () => void): void;
  close(): void;
}
