import assert from 'node:assert/strict';
import { csv, pass, sync } from '../support/runs.ts';
import { DAY, MINUTE, World } from '../support/world.ts';
import { Destination } from './destination.ts';
import { ITEM_JOBS, QUIET_JOBS, RECORD_JOBS, SIDE_JOBS } from './jobs.ts';
import { Random } from './random.ts';
import { DestinationError, FAULTS, Scheduler } from './scheduler.ts';

/** A source, a ledger and a destination. Few keys and values, so that they meet often. */
export class Simulation {
  keys = ['a', 'b', 'c'];
  source = new Map();
  destination = new Destination();
  /** Rows that the destination has lost, and that no `resend` has been told of yet. */
  losses = new Set();
  pinned = new Set();
  lateWrites = 0;
  /** The share of calls that the destination definitely refuses, and of inputs that are incomplete. */
  refusals = 0;
  partials = 0;

  /** `form` is `table`, `objects`, `items` (which settle doubts) or `plain items`. */
  constructor(seed, form, location = ':memory:') {
    this.form = form;
    this.holds = form.endsWith('items') ? 'items' : 'records';
    this.random = new Random(seed);
    this.world = new World(location, { oneConnection: true });
    this.scheduler = new Scheduler(this.world, this.random);
  }

  /** Runs `body`, then checks what is promised. A failure comes with the calls that led to it. */
  async play(body) {
    try {
      this.observer = await this.world.open();
      await body();
      await this.#verify();
      return { ...this.scheduler.counts, lateWrites: this.lateWrites, repeats: this.destination.repeats };
    } catch (cause) {
      throw new Error(`${cause.message}\n\n${this.scheduler.trace.join('\n')}`, { cause });
    } finally {
      await this.world.close();
    }
  }

  start(jobs, name = this.random.pick(Object.keys(jobs))) {
    return this.scheduler.start(name, (job) => jobs[name](this, job));
  }

  edit() {
    const { random } = this;
    const id = random.pick(this.keys);
    const row = { id, zone: random.pick(['east', 'east', 'west']), qty: random.pick(['1', '2']) };
    if (this.form !== 'table' && random.chance(0.2)) row.note = 'n';
    if (this.holds === 'records' && !this.pinned.has(id) && random.chance(0.3)) this.source.delete(id);
    else this.source.set(id, row);
    this.scheduler.trace.push(`source ${id} = ${JSON.stringify(this.source.get(id))}`);
  }

  find(run, options = {}, { whole = false } = {}) {
    let rows = [...this.source.values()];
    const given = { key: 'id', allowDeletes: true, ...options };
    if (!whole && this.random.chance(this.partials)) {
      const zone = this.random.pick(['east', 'west', undefined]);
      rows = rows.filter((row) => (zone ? row.zone === zone : this.random.chance(0.5)));
      Object.assign(given, zone ? { scope: { zone } } : { partial: true });
    }
    this.scheduler.trace.push(`run ${run.id} reads ${JSON.stringify([rows, given])}`);
    return run.findChanges('c', this.#extract(rows), given);
  }

  /** The arguments of a filter call. */
  items(share = 1 - this.partials) {
    const all = [...this.source].map(([key, value]) => ({ key, value }));
    return [all.filter(() => this.random.chance(share)), { settleDoubts: this.form === 'items' }];
  }

  /**
   * A run that was given up for dead, writes late and then dies is beyond any ledger. So a job that writes late is
   * spared from then on, and no late write arrives from a job that is failing already or is to die of that call.
   */
  send(job, run, change, { reportsFailure = true } = {}) {
    return this.#callDestination(job, JSON.stringify(change), async (fault) => {
      const isLate = (await this.observer.showRun(run.id)).collections[0].status !== 'open';
      if (isLate && (job.faulted || fault === 'kill' || (fault && !reportsFailure))) throw new DestinationError(false);
      this.destination.take(change);
      if (!isLate) return;
      this.lateWrites++;
      job.spared = true;
      this.scheduler.trace.push('  (late)');
      if (fault) throw new DestinationError(true);
    });
  }

  put(job, { key, value }) {
    return this.#callDestination(job, JSON.stringify(value), () => this.destination.rows.set(key, value));
  }

  #callDestination(job, label, write) {
    const effect = (dropped, fault) => {
      if (dropped || (!job.spared && this.random.chance(this.refusals))) {
        this.scheduler.trace.push('  (refused)');
        throw new DestinationError(false);
      }
      return write(fault);
    };
    return this.scheduler.call(job, `sends ${label}`, effect, (tookEffect) => new DestinationError(tookEffect));
  }

  #extract(rows) {
    const shuffled = this.random.shuffled(rows);
    if (this.form !== 'table') return shuffled;
    const columns = this.random.chance(0.3) ? this.random.shuffled(['id', 'zone', 'qty']) : ['id', 'zone', 'qty'];
    return csv(columns.join(), ...shuffled.map((row) => columns.map((column) => row[column]).join()));
  }

  /** One run without faults. Resolves to how many changes it sent. */
  async cleanRun() {
    if (this.holds === 'items') {
      const [items, options] = this.items(1);
      const changed = await pass(this.observer, items, { collection: 'c', ...options });
      for (const { key, value } of changed) this.destination.rows.set(key, value);
      this.scheduler.trace.push(`a clean run sends ${JSON.stringify(changed)}`);
      return changed.length;
    }
    const { changes } = await sync(this.observer, this.#extract([...this.source.values()]), { allowDeletes: true });
    for (const change of changes) this.destination.take(change);
    this.scheduler.trace.push(`a clean run sends ${JSON.stringify(changes)}`);
    return changes.length;
  }

  async #verify() {
    // Leases expire. A run over items has none, and is known to be over only when it expires itself.
    this.world.now += this.holds === 'items' ? 4 * DAY : 2 * MINUTE;
    const exists = (await this.observer.listCollections()).length > 0;
    for (const { key } of exists ? this.losses : []) await this.observer.resend('c', [key]);
    await this.cleanRun();
    assert.deepEqual(this.destination.rows, this.source);
    assert.equal(await this.cleanRun(), 0, 'one more run sends something');
    const [{ count = 0, inDoubt = 0 } = {}] = await this.observer.listCollections();
    assert.deepEqual({ count, inDoubt }, { count: this.source.size, inDoubt: 0 });
    assert.deepEqual((await this.observer.check()).damage, []);
  }
}

const FORMS = ['table', 'objects', 'table', 'objects', 'table', 'items', 'objects', 'items', 'table', 'plain items'];

/** Plays the history that this seed stands for. */
export function simulate(seed, location) {
  const sim = new Simulation(seed, FORMS[seed % FORMS.length], location);
  const { random, scheduler, world } = sim;
  // Without settleDoubts, filtering promises nothing about a value that was sent and never committed.
  const faults = sim.form === 'plain items' ? 0 : random.pick([0.05, 0.15, 0.3]);
  const runs = sim.holds === 'items' ? ITEM_JOBS : RECORD_JOBS;
  return sim.play(async () => {
    for (const _ of sim.keys) sim.edit();
    if (random.chance(0.7)) {
      await sim.cleanRun();
      // Without history, every run ends with a compaction.
      if (random.chance(0.3)) await sim.observer.setRetention('c', 0);
    }
    const earlyStalls = random.pick([0.02, 0.1]);
    sim.edit();
    Object.assign(sim, { refusals: random.pick([0, 0.2]), partials: 0.25 });
    // Most calls come before the first release, where a fault ends a job too early to matter much.
    scheduler.nextFault = (sending) =>
      random.chance(sending ? faults : faults / 10) ? random.pick(FAULTS) : undefined;
    for (let rounds = 1 + random.below(2); rounds > 0; rounds--) {
      let starts = 2 + random.below(4);
      const start = () => {
        starts--;
        for (let edits = random.below(3); edits > 0; edits--) sim.edit();
        return sim.start(random.chance(0.8) ? runs : SIDE_JOBS);
      };
      scheduler.meanwhile = (allStalled) => starts > 0 && (allStalled || random.chance(0.03)) && start();
      while (starts > 0) {
        start();
        await scheduler.drive({ stalls: 0.2, earlyStalls });
      }
      if (!random.chance(0.3)) continue;
      world.now += random.pick([0, 4 * DAY, 40 * DAY]);
      const name = random.pick(Object.keys(QUIET_JOBS));
      for (let job = {}, tries = 0; !job.succeeded; tries++) {
        assert.ok(tries < 1000, `${name} never succeeds`);
        world.now += 2 * MINUTE;
        job = sim.start(QUIET_JOBS, name);
        await scheduler.drive();
      }
    }
  });
}
