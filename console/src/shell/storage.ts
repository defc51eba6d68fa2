type Area = 'localStorage' | 'sessionStorage';

// A browser that is told to block site data throws at any use of storage. The console then remembers nothing.

export function recall(area: Area, name: string): string | undefined {
  try {
    return window[area].getItem(`deltamark.${name}`) ?? undefined;
  } catch {
    return undefined;
  }
}

export function remember(area: Area, name: string, value: string | undefined): void {
  try {
    if (value === undefined) window[area].removeItem(`deltamark.${name}`);
    else window[area].setItem(`deltamark.${name}`, value);
  } catch {}
}
