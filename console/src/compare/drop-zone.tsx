import { type DragEvent, type ReactNode, useState } from 'react';
import { Icon } from '../ui/icon.tsx';
import { fileSize } from '../ui/words.ts';

interface DropZoneProps {
  label: string;
  file: File | undefined;
  /** Gets at least one. */
  onFiles(files: File[]): void;
}

export function DropZone({ label, file, onFiles }: DropZoneProps): ReactNode {
  const [isOver, setOver] = useState(false);
  const take = (files: FileList | null): void => void (files?.length && onFiles([...files]));
  const onDrag = (event: DragEvent): void => {
    event.preventDefault();
    setOver(event.type === 'dragover');
    if (event.type === 'drop') take(event.dataTransfer.files);
  };
  return (
    <label
      className={`drop-zone ${file ? 'filled' : ''} ${isOver ? 'over' : ''}`}
      onDragOver={onDrag}
      onDragLeave={onDrag}
      onDrop={onDrag}
    >
      <input
        type="file"
        className="unseen"
        aria-label={label}
        onChange={({ target }) => {
          take(target.files);
          // So that choosing the same file again, after editing it, counts as a change.
          target.value = '';
        }}
      />
      <Icon name="file" />
      <span>
        <strong>{file?.name ?? label}</strong>
        <small>{file ? `${label} · ${fileSize(file.size)}` : 'Drop it here, or choose one'}</small>
      </span>
    </label>
  );
}
