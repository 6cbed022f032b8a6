const KEY = 'berthage.theme';

export function storedTheme(): string {
  return localStorage.getItem(KEY) ?? 'system';
}

export function applyTheme(theme: string): void {
  localStorage.setItem(KEY, theme);
  document.documentElement.dataset.theme = theme;
}
