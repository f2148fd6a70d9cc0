// Package local serves a function on this machine, with the loader that a pod has, and reloads it on a save.
package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/build"
	"stoke.dev/stoke/pkg/cli/internal/project"
	"stoke.dev/stoke/pkg/cli/internal/terminal"
	"stoke.dev/stoke/pkg/cli/internal/tree"
	"stoke.dev/stoke/pkg/internal/pod/loader"
)

// pollInterval is how often the files are checked for changes. Unlike notifications, polling works with every file system
// and editor.
const pollInterval = 200 * time.Millisecond

// Server runs one function.
type Server struct {
	Path    string
	Project project.Options
	Env     map[string]string
	// Routes, if there are any, are matched as a gateway would.
	Routes []v1.HTTPTriggerSpec

	// Out receives the URL. Progress receives all other output, including what the function prints.
	Out      io.Writer
	Progress *terminal.Progress

	workspace *build.Workspace
	retiring  sync.WaitGroup

	// mu is held during a load, so a call that follows a save waits for the new code.
	mu              sync.Mutex
	current         *process
	failure         error
	stopEarlierWork context.CancelFunc
}

// Run serves on the loopback address until ctx ends. If the code fails to load, it keeps running and waits for a save.
func (s *Server) Run(ctx context.Context, port int) (err error) {
	if _, err := project.Open(s.Path, s.Project); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, fmt.Sprint(port)))
	if err != nil {
		return fmt.Errorf("%w; choose another --port", err)
	}
	defer listener.Close()
	if s.workspace, err = build.NewWorkspace(nil, s.Progress); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.workspace.Close()) }()
	if err := loader.Install(s.loaders()); err != nil {
		return err
	}

	loaded, _ := project.Snapshot(s.Path, s.Project) // The load meets the same error, and reports it.
	if err := s.reload(ctx); errors.Is(err, build.ErrNoTool) {
		return err
	}
	server := &http.Server{Handler: s.newHandler(ctx), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // Serve returns when s.stop closes the server.
	defer s.stop(server)
	if _, err := fmt.Fprintf(s.Out, "http://%s\n", listener.Addr()); err != nil {
		return err
	}
	s.watch(ctx, loaded)
	return nil
}

func (s *Server) loaders() string { return filepath.Join(s.workspace.Scratch, "loaders") }

func (s *Server) watch(ctx context.Context, loaded []tree.File) {
	for seen := loaded; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pollInterval):
		}
		now, _ := project.Snapshot(s.Path, s.Project)
		// A save or a checkout may take several writes, so reload only once two polls in a row see the same files.
		if isStill := slices.Equal(now, seen); isStill && !slices.Equal(now, loaded) {
			loaded = now
			_ = s.reload(ctx)
		}
		seen = now
	}
}

// reload loads the code again. It prints any error that it returns, unless ctx has ended or the first load lacks a tool.
func (s *Server) reload(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.replace(ctx)
}

func (s *Server) replace(ctx context.Context) error {
	started, old := time.Now(), s.current
	next, err := s.load(ctx)
	switch isFirst := old == nil && s.failure == nil; {
	case err == nil:
		s.current = next
		s.Progress.Printf("Loaded in %s; save a file to reload, or press Ctrl-C to stop", time.Since(started).Round(time.Millisecond))
		go func() {
			if next.awaitExit() && ctx.Err() == nil {
				s.Progress.Printf("The function has exited; the next call starts it again")
			}
		}()
		if old != nil {
			s.retire(ctx, old)
		}
	case ctx.Err() != nil || isFirst && errors.Is(err, build.ErrNoTool):
	case old != nil:
		s.Progress.Printf("%s; the earlier code serves until the next save", notLoaded(err))
	default:
		s.Progress.Printf("%s; waiting for the next save", notLoaded(err))
	}
	s.failure = err
	return err
}

// retire lets a replaced process finish its work in the background. It ends the work of the process that was replaced
// before it, because each save would otherwise leave another copy of the app's timers and consumers running.
func (s *Server) retire(ctx context.Context, old *process) {
	if s.stopEarlierWork != nil {
		s.stopEarlierWork()
	}
	var working context.Context
	working, s.stopEarlierWork = context.WithCancel(ctx)
	s.retiring.Go(func() {
		old.retire(ctx, working, func() {
			s.Progress.Printf("The earlier code may still have work, so it runs on for up to a minute, or until the next save")
		})
		_ = os.RemoveAll(old.dir) // If this fails, closing the workspace removes the folder.
	})
}

func notLoaded(err error) string {
	if errors.As(err, new(printedError)) {
		return "Not loaded"
	}
	return "Not loaded: " + err.Error()
}

func (s *Server) load(ctx context.Context) (*process, error) {
	p, err := project.Open(s.Path, s.Project)
	if err != nil {
		return nil, err
	}
	if caveat := p.Caveat(); caveat != "" && s.current == nil {
		s.Progress.Printf("%s", caveat)
	}
	args, err := command(p.Language, s.loaders())
	if err != nil {
		return nil, err
	}
	built, err := s.workspace.Build(ctx, p)
	if err != nil {
		return nil, err
	}
	var started *process
	if err = built.Merge(); err == nil {
		started, err = start(ctx, args, loader.Order{Dir: built.Dir, Entry: built.Entry, Env: s.Env}, s.Progress)
	}
	if err != nil {
		_ = os.RemoveAll(built.Dir) // If this fails, closing the workspace removes the folder.
	}
	return started, err
}

// acquire returns the process that is to take one call. A process that has crashed is replaced first, as its pod would be.
func (s *Server) acquire(ctx context.Context) (*process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil && s.current.hasExited() && ctx.Err() == nil {
		s.current.stop()
		s.current = nil
		_ = s.replace(ctx) // replace records the error in s.failure.
	}
	if s.current == nil {
		return nil, s.failure
	}
	s.current.calls.Add(1)
	s.current.wasCalled.Store(true)
	return s.current, nil
}

func (s *Server) stop(server *http.Server) {
	_ = server.Close() // Nothing follows that could use the port.
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		s.current.stop()
	}
	s.retiring.Wait()
}
