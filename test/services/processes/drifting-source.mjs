/** A table that changes between runs, and often changes back: a record that returns to its old value tests doubt. */
export function driftingSource(size, random) {
  const notes = new Map(Array.from({ length: size }, (_, id) => [`k${id}`, noteOf(0)]));
  let undo = [];

  function set(id, note) {
    if (note === undefined) notes.delete(id);
    else notes.set(id, note);
  }

  return {
    notes,
    drift() {
      for (const [id, note] of undo) if (random(2) === 0) set(id, note);
      undo = [];
      for (let edit = 0; edit < size / 10; edit++) {
        const id = `k${random(Math.ceil(size * 1.1))}`;
        undo.push([id, notes.get(id)]);
        set(id, random(6) === 0 ? undefined : noteOf(random(3)));
      }
    },
    csv: () => `id,note\n${[...notes].map(([id, note]) => `${id},${note}\n`).join('')}`,
  };
}

function noteOf(version) {
  return `version ${version} ${'.'.repeat(60)}`;
}
