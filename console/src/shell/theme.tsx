import { type ReactNode, useState } from 'react';
import { IconButton } from '../ui/icon.tsx';
import { recall, remember } from './storage.ts';

/** Undefined follows the system. */
type Theme = 'light' | 'dark' | undefined;

export function savedTheme(): Theme {
  const saved = recall('localStorage', 'theme');
  return saved === 'light' || saved === 'dark' ? saved : undefined;
}

export function applyTheme(theme: Theme): void {
  document.documentElement.style.colorScheme = theme ?? '';
}

/** Switches between the system's theme and the other one. */
export function ThemeButton(): ReactNode {
  const [chosen, setChosen] = useState(savedTheme);
  const toggle = (): void => {
    const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
    const other = (chosen ?? system) === 'dark' ? 'light' : 'dark';
    const theme = other === system ? undefined : other;
    remember('localStorage', 'theme', theme);
    applyTheme(theme);
    setChosen(theme);
  };
  return <IconButton icon="contrast" label="Switch between light and dark" onClick={toggle} />;
}
