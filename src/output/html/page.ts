import { escapeControls, formatCount } from '../../core/text.ts';
import { STYLE } from './style.ts';

/** Markup. Only the `html` tag makes it, so any plain string that meets it is text. */
export class Html {
  readonly markup: string;

  constructor(markup: string) {
    this.markup = markup;
  }
}

export type Content = Html | string | number | false | undefined | readonly Content[];

const ENTITIES: Readonly<Record<string, string>> = {
  '&': '&amp;',
  '<': '&lt;',
  '>': '&gt;',
  '"': '&quot;',
  "'": '&#39;',
};

function markupOf(content: Content): string {
  if (content instanceof Html) return content.markup;
  if (typeof content === 'string') return escapeControls(content).replace(/[&<>"']/g, (char) => ENTITIES[char]!);
  if (typeof content === 'number') return formatCount(content);
  return content ? content.map(markupOf).join('') : '';
}

/** A template whose values are escaped, for elements and for attributes in quotes. */
export function html(parts: TemplateStringsArray, ...values: Content[]): Html {
  return new Html(parts.map((part, at) => part + markupOf(values[at])).join(''));
}

/** A whole document that loads nothing and runs nothing. */
export function htmlPage(title: string, subtitle: Content, body: Content): string {
  return html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${title}</title>
<style>${new Html(STYLE)}</style>
</head>
<body>
<header><h1>${title}</h1><p>${subtitle}</p></header>
<main>
${body}
</main>
</body>
</html>
`.markup;
}

export type Tone = 'add' | 'update' | 'delete' | 'plain';

/** A row of large figures. One with a `link` leads to the section of that id. */
export function countTiles(
  counts: readonly { label: string; count: number; tone: Tone; link?: string | undefined }[],
): Html {
  const tiles = counts.map(({ label, count, tone, link }) => {
    const text = html`<strong>${count}</strong> ${label}`;
    return html`<li class="${count > 0 ? tone : 'plain'}">${link ? html`<a href="#${link}">${text}</a>` : text}</li>`;
  });
  return html`<ul class="counts">${tiles}</ul>\n`;
}

export function section(id: string, heading: string, body: Content): Html {
  return html`<section id="${id}"><h2>${heading}</h2>\n${body}</section>\n`;
}

/** A table that scrolls under its headings. Each row is its cells: `<th>` or `<td>` elements. */
export function grid(label: string, headings: readonly string[], rows: readonly Content[]): Html {
  return html`<div class="grid" role="region" aria-label="${label}" tabindex="0"><table>
<thead><tr>${headings.map((heading) => html`<th scope="col">${heading}</th>`)}</tr></thead>
<tbody>
${rows.map((cells) => html`<tr>${cells}</tr>\n`)}</tbody></table></div>\n`;
}

/** A bar for each count, largest first, drawn against `total`. */
export function countBars(counts: Readonly<Record<string, number>>, total: number): Html {
  const rows = Object.entries(counts)
    .sort((a, b) => b[1] - a[1])
    .map(([name, count]) => {
      const share = ((100 * count) / Math.max(total, count, 1)).toFixed(1);
      return html`<tr><th scope="row">${name}</th><td>${count}</td><td><div style="width:${share}%"></div></td></tr>\n`;
    });
  return html`<table class="bars">${rows}</table>\n`;
}
