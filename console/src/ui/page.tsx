import { type ReactNode, useEffect } from 'react';

interface PageProps {
  title: string;
  /** The pages above this one. */
  trail?: { label: string; link: string }[];
  badge?: ReactNode;
  about?: ReactNode;
  tools?: ReactNode;
  children: ReactNode;
}

export function Page({ title, trail, badge, about, tools, children }: PageProps): ReactNode {
  useEffect(() => {
    document.title = `${title} · deltamark`;
  }, [title]);
  return (
    <>
      <div className="page-head">
        <div>
          {trail && (
            <nav className="trail" aria-label="Breadcrumb">
              {trail.map(({ label, link }) => (
                <a key={link} href={link}>
                  {label}
                </a>
              ))}
            </nav>
          )}
          <div className="title">
            <h1>{title}</h1>
            {badge}
          </div>
          {about && <div className="about">{about}</div>}
        </div>
        {tools && <div className="actions">{tools}</div>}
      </div>
      {children}
    </>
  );
}

export function Card({
  title,
  tools,
  children,
}: {
  title: ReactNode;
  tools?: ReactNode;
  children: ReactNode;
}): ReactNode {
  return (
    <section className="card">
      <div className="card-head">
        <h2>{title}</h2>
        {tools}
      </div>
      {children}
    </section>
  );
}
