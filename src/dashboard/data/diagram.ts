import { Graph, layout, type Point } from '@dagrejs/dagre';
import type { Machine } from './shapes.js';

export const LINE_HEIGHT = 15;
// Labels are monospaced, so their width is known without drawing them.
const LETTER_WIDTH = 7.3;
const WIDE_LETTER_WIDTH = 13;
const WIDE =
  /[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\p{Script=Hangul}\p{Emoji_Presentation}\u3000-\u30ff\uff00-\uff60]/u;

export interface Diagram {
  width: number;
  height: number;
  /** `loops` are the events that leave the state as it is. No event leaves a `final` one. */
  states: (Point & { name: string; width: number; height: number; loops: string[]; final: boolean })[];
  arrows: (Point & { path: string; events: string[] })[];
}

function widthOf(lines: string[]): number {
  const measure = (line: string): number =>
    [...line].reduce((sum, letter) => sum + (WIDE.test(letter) ? WIDE_LETTER_WIDTH : LETTER_WIDTH), 0);
  return Math.max(...lines.map(measure));
}

/** A curve that passes through every point, and so through the label that sits on one. */
function curve(points: Point[]): string {
  const pieces = points.map((to, place) => {
    const from = points[place - 1];
    if (!from) return `M${to.x},${to.y}`;
    // A handle's reach is bounded by this piece's length, so that a long neighbour cannot bend a short piece into a
    // loop.
    const reach = Math.min(40, Math.hypot(to.x - from.x, to.y - from.y) / 3);
    const handle = (at: Point, behind: Point, ahead: Point): string => {
      const scale = reach / (Math.hypot(ahead.x - behind.x, ahead.y - behind.y) || 1);
      return `${at.x + (ahead.x - behind.x) * scale},${at.y + (ahead.y - behind.y) * scale}`;
    };
    return `C${handle(from, points[place - 2] ?? from, to)} ${handle(to, points[place + 1] ?? to, from)} ${to.x},${to.y}`;
  });
  return pieces.join(' ');
}

export function diagramOf({ transitions }: Machine): Diagram {
  const moves = Object.entries(transitions).flatMap(([event, { from, to }]) =>
    from.map((state) => ({ event, from: state, to })),
  );
  const eventsOf = (from: string, to: string): string[] =>
    moves.filter((move) => move.from === from && move.to === to).map(({ event }) => event);
  // Nodes are numbered, so that no name of a state means anything to the layout.
  const names = [...new Set(moves.flatMap(({ from, to }) => [from, to]))];
  const graph = new Graph().setGraph({
    rankdir: 'LR',
    nodesep: 36,
    edgesep: 18,
    ranksep: 36,
    marginx: 12,
    marginy: 12,
  });
  names.forEach((name, place) => {
    const loops = eventsOf(name, name);
    const final = !moves.some(({ from }) => from === name);
    graph.setNode(`s${place}`, {
      name,
      loops,
      final,
      width: widthOf([name, ...loops.map((loop) => `↻ ${loop}`)]) + 32,
      height: 36 + loops.length * LINE_HEIGHT,
    });
  });
  for (const { from, to } of moves.filter((move) => move.from !== move.to)) {
    const events = eventsOf(from, to);
    graph.setEdge(`s${names.indexOf(from)}`, `s${names.indexOf(to)}`, {
      events,
      width: widthOf(events),
      height: events.length * LINE_HEIGHT,
      labelpos: 'c',
    });
  }
  layout(graph);
  const { width, height } = graph.graph();
  return {
    width,
    height,
    states: graph.nodes().map((node) => graph.node(node)),
    arrows: graph.edges().map((edge) => ({ ...graph.edge(edge), path: curve(graph.edge(edge).points) })),
  };
}
