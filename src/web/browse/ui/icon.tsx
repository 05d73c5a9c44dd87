const buildCirclePath = (x: number, y: number, r: number) =>
  `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const paths = {
  search: `${buildCirclePath(11, 11, 6.5)}M16 16l4.5 4.5`,
  refresh: "M19.5 13a7.6 7.6 0 1 1-2.2-6.4L20 9.2M20 4.2v5h-5",
  sun: `${buildCirclePath(12, 12, 3.8)}M12 3v1.6M12 19.4V21M3 12h1.6M19.4 12H21M5.6 5.6l1.2 1.2M17.2 17.2l1.2 1.2M5.6 18.4l1.2-1.2M17.2 6.8l1.2-1.2`,
  moon: "M20 14.2A8.2 8.2 0 1 1 9.8 4a7 7 0 0 0 10.2 10.2z",
  up: "M12 19V5M6.5 10.5L12 5l5.5 5.5",
  down: "M12 5v14M6.5 13.5L12 19l5.5-5.5",
  previous: "M14.5 5.5L8 12l6.5 6.5",
  next: "M9.5 5.5L16 12l-6.5 6.5",
  expand: "M7 10l5 5 5-5",
  drag: "M8 9.5l4-4 4 4M8 14.5l4 4 4-4",
  close: "M6 6l12 12M18 6L6 18",
  plus: "M5.5 12h13M12 5.5v13",
  minus: "M5.5 12h13",
  info: `${buildCirclePath(12, 12, 8.5)}M12 11.2v5M12 7.9v.1`,
  download: "M12 4v11M7.5 10.5L12 15l4.5-4.5M5 19.5h14",
  copy: "M9 9h11v11H9zM5.5 15H4V4h11v1.5",
  check: "M5 12.5l4.5 4.5L19 7.5",
  folder: "M3 7a2 2 0 0 1 2-2h4l2.5 2.5H19a2 2 0 0 1 2 2V17a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2z",
  lock: "M5.5 10.5h13V20h-13zM8.5 10.5v-3a3.5 3.5 0 0 1 7 0v3M12 14.3v2",
  alert: `${buildCirclePath(12, 12, 8.5)}M12 7.8v4.8M12 16v.1`,
  offline: "M17.5 18.5H7.5a4.5 4.5 0 0 1-1-8.9M10 6.2a6 6 0 0 1 8 4.5 4 4 0 0 1 3 5.6M4 4l16.5 16.5",
  small: "M7 7h3.5v3.5H7zM13.5 7H17v3.5h-3.5zM7 13.5h3.5V17H7zM13.5 13.5H17V17h-3.5z",
  large: "M5 5h14v14H5z",
};

export type IconName = keyof typeof paths;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={paths[name]} />
    </svg>
  );
}

interface ButtonProps {
  icon: IconName;
  label: string;
  /** Sets `aria-disabled`, since a button that becomes `disabled` loses the focus. */
  unavailable?: boolean;
  pressed?: boolean;
  onClick(): void;
}

export function IconButton({ icon, label, unavailable, pressed, onClick }: ButtonProps) {
  return (
    <button
      type="button"
      class={`icon-button ${icon}`}
      aria-label={label}
      aria-disabled={unavailable}
      aria-pressed={pressed}
      title={label}
      onClick={onClick}
    >
      <Icon name={icon} />
    </button>
  );
}
