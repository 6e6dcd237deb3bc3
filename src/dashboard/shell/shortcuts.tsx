import type { VNode } from 'preact';
import { useLayoutEffect } from 'preact/hooks';
import { Modal } from '../actions/dialog.js';
import { go } from '../data/route.js';
import { Facts } from '../parts/layout.js';

const PAGES: Record<string, string> = { o: 'overview', r: 'requests', i: 'inbox', s: 'schedules', m: 'machines' };

function moveAmongRows(by: number): void {
  const rows = [...document.querySelectorAll<HTMLElement>('[data-row]')];
  rows[Math.max(0, rows.indexOf(document.activeElement as HTMLElement) + by)]?.focus();
}

export function useShortcuts(showHelp: () => void): void {
  useLayoutEffect(() => {
    let previous: string | undefined;
    const onKey = (event: KeyboardEvent): void => {
      const typing = (event.target as Element).closest('input:not([type=checkbox]), textarea, select, dialog');
      if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
      const { key } = event;
      const page = previous === 'g' && PAGES[key];
      previous = key;
      if (page) go(page);
      else if (key === '/') document.getElementById('find')?.focus();
      else if (key === 'j' || key === 'k') moveAmongRows(key === 'j' ? 1 : -1);
      else if (key === '?') showHelp();
      else return;
      event.preventDefault();
    };
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, []);
}

export function ShortcutHelp(): VNode {
  const pages = Object.entries(PAGES).map(([key, page]) => [`Go to ${page}`, <kbd key={key}>g {key}</kbd>]);
  return (
    <Modal title="Keyboard shortcuts">
      <Facts
        facts={{
          'Find a request': <kbd>/</kbd>,
          ...Object.fromEntries(pages),
          'Next row': <kbd>j</kbd>,
          'Previous row': <kbd>k</kbd>,
          'Close a dialog': <kbd>Esc</kbd>,
        }}
      />
      <footer>
        <button type="button" onClick={(event) => event.currentTarget.closest('dialog')?.close()}>
          Close
        </button>
      </footer>
    </Modal>
  );
}
