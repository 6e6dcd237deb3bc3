import {
  type Booking,
  type Effect,
  type Evidence,
  groupBy,
  type Intent,
  keyOf,
  MOVES,
  type Report,
} from './evidence.js';

/** Each account's effects form one unbroken chain, in the promised order. */
export function checkAccounts(evidence: Evidence, intents: Map<string, Intent>, report: Report): void {
  const chains = groupBy(evidence.effects, ({ scope, account }) => keyOf({ scope, id: account }));
  for (const account of evidence.accounts) {
    const chain = chains.get(keyOf(account))?.sort((a, b) => a.version - b.version) ?? [];
    let balance = evidence.openingBalance;
    const broken = chain.find((effect, index) => {
      balance += effect.amount;
      return effect.version !== index + 1 || effect.balance !== balance || balance < 0;
    });
    if (broken || account.balance !== balance || account.version !== chain.length) {
      report('money', keyOf(account), `its effects do not add up to ${JSON.stringify(broken ?? account)}`);
    }
    checkOrder(chain, intents, evidence.everParked, report);
  }
}

function checkOrder(chain: Effect[], intents: Map<string, Intent>, everParked: Set<string>, report: Report): void {
  let latestSent: Intent | undefined;
  let latestInKafka: Intent | undefined;
  for (const [index, effect] of chain.entries()) {
    const intent = intents.get(keyOf(effect));
    // A credit is a child request, which joined this line when its parent committed, or the second row of a transfer.
    if (!intent || effect.step === 'credit') continue;
    const overtaken = (by: { id: string } | undefined, how: string): void =>
      report('order', keyOf(intent), `${by?.id} ran ${how}, on account ${effect.account}`);
    if (effect.step === 'settle' || effect.step === 'release') {
      // A workflow that charges lets others pass while it is parked, and a parent while it waits.
      const parked = intent.input.plant === 'disputed' || everParked.has(keyOf(intent));
      const letsPass = (parked && intent.kind.startsWith('workflow')) || intent.kind === 'wait.children';
      if (!letsPass && chain[index - 1]?.id !== effect.id) overtaken(chain[index - 1], 'between its steps');
      continue;
    }
    if (latestSent && intent.acceptedAt < latestSent.sentAt) overtaken(latestSent, 'first, and was sent later');
    else if (latestInKafka && intent.kafkaAt > 0 && intent.kafkaAt < latestInKafka.kafkaAt) {
      overtaken(latestInKafka, 'first, and is later in the partition');
    }
    if (intent.sentAt > (latestSent?.sentAt ?? 0)) latestSent = intent;
    // A copy on another route may rightly have got there first.
    if (intent.onlyKafka && intent.kafkaAt > (latestInKafka?.kafkaAt ?? 0)) latestInKafka = intent;
  }
}

/** What callers were told came in is in the accounts, at the provider, or held for a call in doubt. */
export function checkMoney(evidence: Evidence, bookings: Map<string, Booking[]>, report: Report): void {
  let missing = 0;
  for (const { balance } of evidence.accounts) missing += evidence.openingBalance - balance;
  for (const intent of evidence.intents) {
    const status = intent.answers.at(-1)?.status;
    if (MOVES.includes(intent.kind) && status === 'succeeded') missing += intent.input.amount;
    if (!intent.kind.startsWith('workflow')) continue;
    const charges = bookings.get(keyOf(intent)) ?? [];
    for (const { amount } of charges) missing -= amount;
    if (status === 'parked' && charges.length === 0) missing -= intent.input.amount;
  }
  if (missing !== 0) report('money', 'all accounts', `${missing} is missing`);
}
