import type { Listing } from "../data/directory-model.ts";
import type { Navigation } from "../data/navigation.ts";
import type { Search } from "../data/use-search.ts";
import { Icon, type IconName } from "./icon.tsx";

interface Props {
  navigation: Navigation;
  listing: Listing;
  search?: Search;
  onRetry(): void;
}

const messagesByErrorCode: Record<string, { icon: IconName; title: string; text?: string }> = {
  denied: { icon: "lock", title: "Access to this folder is denied" },
  unauthorized: { icon: "lock", title: "This server needs a token", text: "Sign in again to go on." },
  "not-found": {
    icon: "folder",
    title: "This folder does not exist",
    text: "It may have been moved, renamed or deleted.",
  },
  unreachable: {
    icon: "offline",
    title: "Disconnected from the server",
    text: "The folder will appear as soon as the server is back.",
  },
};

const emptyDirectoryMessage = {
  icon: "folder",
  title: "This folder is empty",
  text: "Files appear here as soon as they are added.",
} as const;

/** Explains why the grid has no cards. */
export function EmptyState({ navigation, listing: { error, entries, complete }, search, onRetry }: Props) {
  const { urlState, replace, openDirectory } = navigation;
  const { path, filter } = urlState;
  if (error) {
    const message = messagesByErrorCode[error.code] ?? {
      icon: "alert",
      title: "This folder cannot be shown",
    };
    const canLeave = path !== "." && ["denied", "not-found", "bad-request"].includes(error.code);
    let action = { label: "Try again", onClick: onRetry };
    if (canLeave) action = { label: "Go to the top folder", onClick: () => openDirectory(".") };
    // The server responds to a reload with its sign-in form.
    if (error.code === "unauthorized") action = { label: "Sign in", onClick: () => location.reload() };
    return <Message text={error.message} {...message} action={action} />;
  }
  if (!complete || (search && !search.end)) return <Spinner />;
  if (entries.length === 0) return <Message {...emptyDirectoryMessage} />;
  if (search?.end instanceof Error)
    return <Message icon="alert" title="The subfolders cannot be searched" text={search.end.message} />;
  const searchedScope = search?.end === "complete" ? "in or below this folder" : "that was searched";
  const text = `No name ${search ? searchedScope : "in this folder"} contains “${filter}”.`;
  const action =
    !search && entries[0]?.type === "folder"
      ? { label: "Search the subfolders", onClick: () => replace({ includesSubdirectories: true }) }
      : { label: "Show everything", onClick: () => replace({ filter: "" }) };
  return <Message icon="search" title="No matches" text={text} action={action} />;
}

interface MessageProps {
  icon: IconName;
  title: string;
  text: string;
  /** The button below `text`. */
  action?: { label: string; onClick(): void };
}

export function Message({ icon, title, text, action }: MessageProps) {
  return (
    <div class="message" role="alert">
      <Icon name={icon} />
      <h2>{title}</h2>
      <p>{text}</p>
      {action && (
        <button type="button" class="button" onClick={action.onClick}>
          {action.label}
        </button>
      )}
    </div>
  );
}

export function Spinner() {
  return <div class="spinner" role="progressbar" aria-label="Loading" />;
}
