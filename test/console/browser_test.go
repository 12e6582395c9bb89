package console

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "save a picture of each page in this `directory`")

// A browser is a tab of headless Chromium.
type browser struct {
	t         *testing.T
	ctx       context.Context
	downloads string
}

func startBrowser(t *testing.T) *browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("needs chromium on PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.NoSandbox,
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.WSURLReadTimeout(time.Minute))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	b := &browser{t: t, ctx: ctx, downloads: t.TempDir()}
	saving := cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: b.downloads}
	command(b, cdpbrowser.SetDownloadBehavior, saving)
	b.resize(1280, "light")
	return b
}

// run returns the result of an action, or ends the test.
func run[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

func command[P any](b *browser, c cdp.Command[P, cdp.Empty], params P) {
	b.t.Helper()
	if _, err := chromedp.Call(b.ctx, c, params); err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) resize(width int64, scheme string) {
	b.t.Helper()
	run(b, chromedp.EmulateViewport(width, 720))
	colours := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	command(b, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: colours})
}

// holds evaluates a JavaScript condition, in which each %s stands for a string.
func (b *browser) holds(condition string, texts ...string) bool {
	b.t.Helper()
	literals := make([]any, len(texts))
	for i, text := range texts {
		literals[i], _ = json.Marshal(text) // a string always encodes
	}
	return run(b, chromedp.Evaluate[bool]("Boolean("+fmt.Sprintf(condition, literals...)+")"))
}

// await waits until an element shows some text, and returns how long that took.
func (b *browser) await(selector, text string) time.Duration {
	b.t.Helper()
	start := time.Now()
	for !b.holds("document.querySelector(%s)?.innerText.includes(%s)", selector, text) {
		if time.Since(start) > 45*time.Second {
			shown := run(b, chromedp.Evaluate[string]("document.body.innerText"))
			b.t.Fatalf("%s does not show %q. The page shows:\n%s", selector, text, shown)
		}
		time.Sleep(50 * time.Millisecond)
	}
	return time.Since(start)
}

// press moves the focus to an element and types there. "\r" is Enter.
func (b *browser) press(selector, keys string) {
	b.t.Helper()
	b.await(selector, "")
	if !b.holds("(e => (e.focus(), document.activeElement === e))(document.querySelector(%s))", selector) {
		b.t.Fatalf("%s cannot be reached by keyboard", selector)
	}
	run(b, chromedp.KeyEvent(keys))
}

// look checks that the page fits a narrow window too. With -screenshots, it saves both.
func (b *browser) look(name string) {
	b.t.Helper()
	b.save(name)
	b.resize(390, "dark")
	if b.holds("document.documentElement.scrollWidth > innerWidth") {
		b.t.Errorf("%s is wider than a narrow window", name)
	}
	b.save(name + "-narrow")
	b.resize(1280, "light")
}

func (b *browser) save(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	png := run(b, chromedp.FullScreenshot(100))
	if err := os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o644); err != nil {
		b.t.Fatal(err)
	}
}
