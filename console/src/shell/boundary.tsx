import { Component, type ReactNode } from 'react';
import { problemOf } from '../api/client.ts';
import type { Problem } from '../api/types.ts';
import { ProblemNote } from '../ui/note.tsx';
import { Page } from '../ui/page.tsx';

/** Keeps the menu alive when a view throws. */
export class Boundary extends Component<{ children: ReactNode }, { problem?: Problem }> {
  override state: { problem?: Problem } = {};

  static getDerivedStateFromError(error: unknown): { problem: Problem } {
    return { problem: problemOf(error) };
  }

  override render(): ReactNode {
    if (!this.state.problem) return this.props.children;
    return (
      <Page title="This view failed">
        <ProblemNote problem={this.state.problem} />
      </Page>
    );
  }
}
