package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"rate-limiting-go/cmd/ratelimitctl/internal/console"
)

const (
	tokenEnv         = "RATE_LIMITING_API_TOKEN"
	readTokenEnv     = "RATE_LIMITING_API_READ_TOKEN"
	webhookSecretEnv = "RATE_LIMITING_WEBHOOK_SECRET"
)

// shutdownTime is how long the calls in hand have once serve is told to stop.
const shutdownTime = 5 * time.Second

type serveFlags struct {
	deployment
	listen, webhook string
}

func newServe() *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the console and the HTTP API, and post events to a webhook",
		Long: `Serve the console, the HTTP API and its document, /openapi.json, until interrupted.

Callers need the bearer token in ` + tokenEnv + `, or the one in ` + readTokenEnv + `,
which changes nothing. If neither is set, serve makes one up and prints a link that signs in with it.
--webhook needs the signing secret in ` + webhookSecretEnv + `.

` + deploymentHelp,
		Example: `  ratelimitctl serve --admin http://127.0.0.1:8001
  ratelimitctl serve --file kong.yml --webhook https://billing.example.com/hooks/limits`,
		Args: withUsage(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error { return flags.run(cmd) },
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&flags.listen, "listen", "127.0.0.1:9546", "the `host:port` to listen on")
	cmd.Flags().StringVar(&flags.webhook, "webhook", "", "post each threshold and ban to this `URL`")
	flags.addFlags(cmd)
	return cmd
}

func (f *serveFlags) run(cmd *cobra.Command) error {
	deployment, err := f.open(cmd)
	if err != nil {
		return err
	}
	defer deployment.Close()
	tokens, signIn, err := readTokens()
	if err != nil {
		return err
	}
	handler, err := console.NewHandler(deployment, tokens)
	if err != nil {
		return err
	}
	webhook, err := f.newWebhook(cmd)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", f.listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	fmt.Fprintf(cmd.OutOrStdout(), "The console is at http://%s/%s\n", reachable(listener), signIn)

	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	if webhook != nil {
		group.Go(func() error {
			webhook.Run(ctx, deployment)
			return nil
		})
	}
	group.Go(func() error { return serveUntil(ctx, listener, handler) })
	return group.Wait()
}

// readTokens returns the tokens and, if it had to make one up, the end of a link that signs in with it. A browser
// sends what follows the # to no server.
func readTokens() (tokens console.Tokens, signIn string, err error) {
	tokens = console.Tokens{Write: os.Getenv(tokenEnv), Read: os.Getenv(readTokenEnv)}
	switch {
	case tokens == console.Tokens{}:
		tokens.Write = rand.Text()
		return tokens, "#token=" + tokens.Write, nil
	case tokens.Write == tokens.Read:
		return tokens, "", errors.New(readTokenEnv + " must differ from " + tokenEnv + ", or its holders could write")
	}
	return tokens, "", nil
}

// newWebhook returns nil if there is to be none.
func (f *serveFlags) newWebhook(cmd *cobra.Command) (*console.Webhook, error) {
	if f.webhook == "" {
		return nil, nil
	}
	log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	webhook, err := console.NewWebhook(f.webhook, os.Getenv(webhookSecretEnv), log)
	if err != nil {
		return nil, fmt.Errorf("--webhook and %s: %w", webhookSecretEnv, err)
	}
	return webhook, nil
}

// reachable returns an address at which a browser on this machine finds the listener.
func reachable(listener net.Listener) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return address.String()
}

func serveUntil(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTime)
	defer cancel()
	_ = server.Shutdown(ctx) // a call that is still running is broken off next
	return server.Close()
}
