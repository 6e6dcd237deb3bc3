import { ClientError, type CommandInput, createClient } from 'onceward/client';
// Types only: none of the server's code reaches the bundle.
import type app from './app.js';

interface Order {
  input: CommandInput<typeof app, 'order.place'>;
  requestId?: string;
}

// No key: the browser sends the session's cookie. With no deadline, it outlasts any time offline.
const client = createClient<typeof app>({ timeoutMs: Number.POSITIVE_INFINITY });
const element = (id: string): HTMLElement => document.getElementById(id) as HTMLElement;

function show(text: string): void {
  element('status').textContent = text;
}

async function place(slot: string, { input, requestId }: Order): Promise<void> {
  const intent = client.intent('order.place', input, { requestId });
  // Saved before the first send. After a reload the same intent is sent again, whether or not this one arrived.
  sessionStorage.setItem(slot, JSON.stringify({ input, requestId: intent.requestId }));
  element('fields').toggleAttribute('disabled', true);
  element('request').textContent = intent.requestId;
  show('Sending…');
  try {
    for await (const record of intent.follow()) {
      if (record.status === 'succeeded') {
        const { quantity, item, parcel } = record.result;
        show(`Shipped ${quantity} × ${item} in parcel ${parcel}.`);
      } else show(record.error?.message ?? `The order is ${record.status}.`);
    }
  } catch (error) {
    if (!(error instanceof ClientError)) throw error;
    const loggedOut = error.code === 'UNAUTHENTICATED';
    show(loggedOut ? 'Reload and log in again. Your order is kept.' : error.message);
    // The order may exist, so its id must outlive this page.
    if (loggedOut || (error.mayBeAccepted && error.code !== 'RESULT_EXPIRED')) return;
  }
  sessionStorage.removeItem(slot);
  element('fields').toggleAttribute('disabled', false);
}

const me = await fetch('/me');
const { user } = await me.json();
element(me.ok ? 'order' : 'login').hidden = false;
if (me.ok) {
  // One for each user, or the next to log in would send this order as their own.
  const slot = `order:${user}`;
  element('order').addEventListener('submit', (event) => {
    event.preventDefault();
    const form = new FormData(event.target as HTMLFormElement);
    void place(slot, { input: { item: String(form.get('item')), quantity: Number(form.get('quantity')) } });
  });
  const saved = sessionStorage.getItem(slot);
  if (saved) void place(slot, JSON.parse(saved));
}
