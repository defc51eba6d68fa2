export const STYLE = `
:root {
  color-scheme: light dark;
  --page: #fafbfc; --card: #fff; --line: #d9dee4; --ink: #1c2430; --soft: #596474;
  --add: #14692e; --add-tint: #e2f6e7; --add-mark: #aee8bd;
  --update: #7d5200; --update-tint: #fff8e3; --bar: #d9a127;
  --delete: #a3192b; --delete-tint: #fdebec; --delete-mark: #fac5ca;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #11151b; --card: #191f27; --line: #343d49; --ink: #e4e9ef; --soft: #9eaaba;
    --add: #86e3a0; --add-tint: #16301f; --add-mark: #1e5230;
    --update: #efc465; --update-tint: #2b2616;
    --delete: #ffabb3; --delete-tint: #391c21; --delete-mark: #64232c;
  }
}
body { margin: 0 auto; max-width: 90rem; padding: 2rem; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; }
h1 { margin: 0; font-size: 1.6rem; overflow-wrap: anywhere; }
h2 { margin: 2rem 0 .6rem; font-size: 1.1rem; }
header p, .soft { margin: .3rem 0; color: var(--soft); }
a { color: inherit; text-decoration: none; }
.counts { display: flex; flex-wrap: wrap; gap: .8rem; margin: 1.5rem 0; padding: 0; list-style: none; }
.counts li { flex: 1 1 7rem; padding: .7rem 1rem; border: 1px solid var(--line); border-radius: 8px; background: var(--card); }
.counts a, .counts strong { display: block; }
.counts strong { font-size: 1.8rem; font-variant-numeric: tabular-nums; }
.counts .add { color: var(--add); background: var(--add-tint); }
.counts .update { color: var(--update); background: var(--update-tint); }
.counts .delete { color: var(--delete); background: var(--delete-tint); }
.counts .plain { color: var(--soft); }
.notices { margin: 0; padding: 0; list-style: none; }
.notices li { margin: .4rem 0; padding: .5rem .8rem; border-left: 3px solid var(--bar); background: var(--card); }
table { border-collapse: separate; border-spacing: 0; }
.bars { width: 100%; max-width: 44rem; }
.bars th { padding: .15rem 0; font-weight: 400; text-align: left; overflow-wrap: break-word; }
.bars td { padding: .15rem 0 .15rem 1rem; text-align: right; font-variant-numeric: tabular-nums; }
.bars td:last-child { width: 60%; }
.bars div { min-width: 2px; height: .7rem; border-radius: 2px; background: var(--bar); }
.grid { max-height: 80vh; overflow: auto; border: 1px solid var(--line); border-radius: 8px; background: var(--card); }
.grid table { min-width: 100%; font-size: 14px; }
.grid th, .grid td { padding: .35rem .7rem; border-bottom: 1px solid var(--line); text-align: left; vertical-align: top;
  white-space: pre; }
.grid tbody tr:last-child > * { border-bottom: 0; }
.grid thead th { position: sticky; top: 0; z-index: 1; background: var(--page); }
.grid tbody th:first-child { position: sticky; left: 0; background: var(--card); }
.grid thead th:first-child { left: 0; z-index: 2; }
.grid .long { min-width: 24rem; white-space: pre-wrap; overflow-wrap: anywhere; }
#updated td { color: var(--soft); }
.changed { background: var(--update-tint); }
del, ins { display: block; text-decoration: none; }
del { color: var(--delete); }
ins { color: var(--add); }
del::before { content: "− "; }
ins::before { content: "+ "; }
mark { border-radius: 2px; color: inherit; }
del mark { background: var(--delete-mark); }
ins mark { background: var(--add-mark); }
small { display: block; color: var(--soft); font-weight: 400; }
@media (max-width: 40rem) { body { padding: 1rem; } }
@media print { .grid { max-height: none; overflow: visible; } .grid th, .grid td { white-space: pre-wrap; } }
`;
