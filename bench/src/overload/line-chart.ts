import { BLUE, svg } from '../svg.js';
import type { Line } from './measure.js';
import type { SubjectName } from './subjects.js';

export interface Labels {
  readonly title: string;
  readonly x: string;
  readonly y: string;
}

interface Style {
  readonly colour: string;
  readonly dashes: string;
  /** A path that starts at the point it marks. */
  readonly marker: string;
}

/** Markers are hollow and differ in shape, and dashes differ in length, so that lines show through each other. */
const STYLES: Record<SubjectName, Style> = {
  txbound: { colour: BLUE, dashes: 'none', marker: 'm-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0' },
  'txbound without a signal': { colour: '#12306b', dashes: '2 4', marker: 'm-7 0a7 7 0 1 0 14 0a7 7 0 1 0-14 0' },
  mysql2: { colour: '#d55e00', dashes: '12 6', marker: 'm-6-6h12v12h-12z' },
  'mysql2, tuned': { colour: '#e6a06a', dashes: '12 6', marker: 'm0-7l7 12h-14z' },
  Knex: { colour: '#009e73', dashes: '6 8', marker: 'm0-6l6 6l-6 6l-6-6z' },
  'Knex, tuned': { colour: '#6cc9ae', dashes: '6 8', marker: 'm0 7l7-12h-14z' },
  Sequelize: { colour: '#b0479b', dashes: '3 8', marker: 'm-4-4l8 8m0-8l-8 8' },
  'Sequelize, tuned': { colour: '#d69bca', dashes: '3 8', marker: 'm-6 0h12m-6-6v12' },
};

const [LEFT, RIGHT, TOP, BOTTOM] = [72, 520, 48, 308];
const Y_TICKS: number[] = [0, 20, 40, 60, 80, 100];

/** `places` are each an "x y". */
function draw(subject: SubjectName, places: readonly string[], marked: readonly string[] = places): string[] {
  const { colour, dashes, marker } = STYLES[subject];
  const pen = `fill="none" stroke="${colour}"`;
  return [
    `<path d="M${places.join('L')}" ${pen} stroke-width="2" stroke-dasharray="${dashes}"/>`,
    `<path d="${marked.map((place) => `M${place}${marker}`).join('')}" ${pen} stroke-width="1.5"/>`,
  ];
}

function legendRow({ subject }: Line, row: number): string[] {
  const [x, y] = [RIGHT + 20, TOP + 8 + row * 26];
  return [
    ...draw(subject, [`${x} ${y}`, `${x + 36} ${y}`], [`${x + 18} ${y}`]),
    `<text x="${x + 42}" y="${y + 4}">${subject}</text>`,
  ];
}

export function lineChart(labels: Labels, lines: readonly Line[]): string {
  const all = lines.flatMap(({ results }) => results);
  const mostX = Math.ceil(Math.max(1, ...all.map(({ x }) => x)));
  const mostPercent = Math.max(100, ...all.map(({ percent }) => percent));
  // The margins keep markers at zero clear of the axes.
  const toX = (x: number): number => Math.round(LEFT + 12 + (x / mostX) * (RIGHT - LEFT - 24));
  const toY = (percent: number): number => Math.round(BOTTOM - 12 - (percent / mostPercent) * (BOTTOM - TOP - 12));
  const placesOf = ({ results }: Line): string[] => results.map(({ x, percent }) => `${toX(x)} ${toY(percent)}`);

  return svg(labels.title, BOTTOM + 52, [
    ...Y_TICKS.flatMap((percent) => [
      `<path d="M${LEFT} ${toY(percent)}H${RIGHT}" stroke="#e4e4e4"/>`,
      `<text x="${LEFT - 6}" y="${toY(percent) + 4}" text-anchor="end">${percent}%</text>`,
    ]),
    ...Array.from({ length: mostX + 1 }, (_, x) => [
      `<path d="M${toX(x)} ${BOTTOM}v5" stroke="black"/>`,
      `<text x="${toX(x)}" y="${BOTTOM + 19}" text-anchor="middle">${x}</text>`,
    ]).flat(),
    `<path d="M${LEFT} ${TOP - 8}V${BOTTOM}H${RIGHT}" fill="none" stroke="black"/>`,
    `<text x="${(LEFT + RIGHT) / 2}" y="${BOTTOM + 40}" text-anchor="middle">${labels.x}</text>`,
    `<text transform="translate(20 ${(TOP + BOTTOM) / 2}) rotate(-90)" text-anchor="middle">${labels.y}</text>`,
    ...lines.flatMap((line) => draw(line.subject, placesOf(line))),
    ...lines.flatMap(legendRow),
  ]);
}
