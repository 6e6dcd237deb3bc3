/** The outside world of the workflows. It answers at once and has no idempotency keys, so a second call shows. */
export class Provider {
  private readonly charged = new Set<string>();
  private calls = 0;

  async charge(requestId: string): Promise<number> {
    this.charged.add(requestId);
    return ++this.calls;
  }

  /** Returns how many it has charged. */
  check(): number {
    const repeats = this.calls - this.charged.size;
    if (repeats > 0) throw new Error(`The provider was called again for a charge, ${repeats} times.`);
    return this.calls;
  }
}
