package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/sample"
)

// longestStay ends a demo that nobody has stopped.
const longestStay = time.Hour

// stay runs two nodes under sample traffic, with Redis and the console, until it is interrupted.
func stay(gateway harness.Gateway) (err error) {
	config := sample.Config(sample.Customers)
	opts := harness.Options{Gateway: gateway, Config: config, Nodes: 2, Redis: true, TrustedIPs: "127.0.0.1"}
	stack, err := harness.Start(opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stack.Close()) }()
	ctx, cancel := context.WithTimeout(context.Background(), longestStay)
	defer cancel()
	if err := sample.Backdate(ctx, stack.RedisAddr, sample.Customers); err != nil {
		return err
	}
	console, err := sample.Serve(stack, config, nil)
	if err != nil {
		return err
	}
	defer console.Stop(syscall.SIGTERM)

	fmt.Printf("\nTwo nodes now get sample traffic. Open the console:\n\n  %s\n\n", console.Link)
	fmt.Printf("To send a request of your own:\n\n  curl -i -H '%s' %s/v1/orders\n\n",
		sample.Customers[1].APIKey(), stack.Nodes[0].URL)
	fmt.Println("Ctrl-C ends the demo, and so does an hour.")
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	sample.Send(ctx, stack.Nodes, sample.Customers)
	return nil
}
