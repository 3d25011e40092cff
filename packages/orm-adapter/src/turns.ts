/** How long a transaction may be idle before one that began beside it stops waiting. */
const PATIENCE_MS = 500;

export interface Player {
  /** Whether it has a statement under way. */
  readonly busy: boolean;
}

interface Waiter {
  readonly player: Player;
  readonly start: () => void;
}

interface Level {
  readonly player: Player | undefined;
  /** Whether the player's BEGIN has been answered, so that its callback may be running. */
  started: boolean;
  /** Those who came since. */
  readonly waiters: Waiter[];
}

/**
 * Makes the library transactions in one scope take turns, so that each can be undone alone.
 *
 * Nothing shows whether a BEGIN comes from inside an open transaction's callback, which then waits for it, or from
 * beside it. So one that came after the open transaction started goes ahead as soon as that is idle, and one that came
 * before it waits up to `PATIENCE_MS`. A wrong guess loses nothing: `Savepoints` never undoes another's write.
 */
export class Turns {
  /** Innermost last. The first has no player. */
  readonly #levels: Level[] = [{ player: undefined, started: true, waiters: [] }];
  #waiting = 0;
  #patience: NodeJS.Timeout | undefined;
  #willLook = false;

  /** Resolves when `player` may start. It must then `leave`. */
  take(player: Player): Promise<void> {
    return new Promise((start) => {
      this.#levels.findLast(({ started }) => started)?.waiters.push({ player, start });
      this.#waiting++;
      this.#next();
    });
  }

  leave(player: Player): void {
    const index = this.#levels.findLastIndex((level) => level.player === player);
    const [{ waiters }] = this.#levels.splice(index, 1) as [Level];
    for (const waiter of waiters) this.#levels[index - 1]?.waiters.push(waiter);
    this.#next();
  }

  /** Call when a player's last statement has ended. Its next one may be only microtasks away. */
  noticeIdle(): void {
    if (this.#waiting === 0 || this.#willLook) return;
    this.#willLook = true;
    setImmediate(() => {
      this.#willLook = false;
      this.#admitIfIdle(this.#levels.at(-1));
    });
  }

  #next(): void {
    if (this.#levels.length === 1) this.#admitIfIdle(this.#levels[0]);
    else this.noticeIdle();
  }

  #admitIfIdle(from: Level | undefined): void {
    const innermost = this.#levels.at(-1) as Level;
    clearTimeout(this.#patience);
    if (this.#waiting === 0 || !innermost.started || innermost.player?.busy) return;
    const waiter = from?.waiters.shift();
    if (waiter) return this.#admit(waiter);
    this.#patience = setTimeout(
      () => this.#admitIfIdle(this.#levels.findLast(({ waiters }) => waiters[0])),
      PATIENCE_MS,
    );
  }

  #admit({ player, start }: Waiter): void {
    const level: Level = { player, started: false, waiters: [] };
    this.#levels.push(level);
    this.#waiting--;
    // After the pending microtasks, by when the rest of a Promise.all has asked too.
    process.nextTick(() => {
      level.started = true;
      start();
      this.noticeIdle();
    });
  }
}
