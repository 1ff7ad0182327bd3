//go:build corpus

package corpus

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A job is one kind of request, sent at a fixed rate over a connection of its own.
type job struct {
	perSecond float64
	burst     int // requests that are sent together; 0 means 1
	connect   func(*server) sender
}

// A sender makes the nth request of its job.
type sender func(n int, random *rand.Rand) error

func (j job) inBurstsOf(requests int) job {
	j.burst = requests
	return j
}

// drive keeps to a timetable, and so catches up after the machine was busy.
func (j job) drive(ctx context.Context, send sender, began time.Time, seed uint64) error {
	random, burst := rand.New(rand.NewPCG(seed, 0)), max(j.burst, 1)
	for n := 0; ; n++ {
		due := began.Add(seconds(float64(n-n%burst) / j.perSecond))
		if !sleepUntil(ctx, due) {
			if behind := time.Since(due); behind > time.Since(began)/10 {
				return fmt.Errorf("the load ended %v behind its timetable", behind)
			}
			return nil
		}
		if err := send(n, random); err != nil {
			return fmt.Errorf("request %d: %w", n, err)
		}
	}
}

// load starts the jobs. They go on until the test ends.
func (s *server) load(jobs []job) {
	senders := make([]sender, len(jobs))
	for i, j := range jobs {
		senders[i] = j.connect(s)
	}
	ctx, stop := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	s.t.Cleanup(func() { stop(); running.Wait() })
	s.loadedAt = time.Now()
	for i, j := range jobs {
		running.Go(func() {
			if err := j.drive(ctx, senders[i], s.loadedAt, *seed<<8+uint64(i)); err != nil {
				s.t.Errorf("job %d: %v", i, err)
			}
		})
	}
}

func seconds(count float64) time.Duration { return time.Duration(count * float64(time.Second)) }

func sleepUntil(ctx context.Context, moment time.Time) bool {
	select {
	case <-ctx.Done():
	case <-time.After(time.Until(moment)):
	}
	return ctx.Err() == nil
}

// get asks for /route/KEY, with a random key under keys.
func get(perSecond float64, route string, keys int) job { return post(perSecond, route, keys, "") }

func post(perSecond float64, route string, keys int, body string) job {
	return job{perSecond: perSecond, connect: func(s *server) sender {
		return s.httpSender(&http.Transport{}, "http://"+s.address+"/"+route, keys, body)
	}}
}

// getSecurely makes a new TLS connection for each request.
func getSecurely(perSecond float64, route string, keys int) job {
	return job{perSecond: perSecond, connect: func(s *server) sender {
		transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: s.certificates}}
		return s.httpSender(transport, "https://"+s.secureAddress+"/"+route, keys, "")
	}}
}

func (s *server) httpSender(transport *http.Transport, url string, keys int, body string) sender {
	s.t.Cleanup(transport.CloseIdleConnections)
	client, method := &http.Client{Transport: transport, Timeout: patience}, http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	return func(_ int, random *rand.Rand) error {
		request, err := http.NewRequest(method, fmt.Sprint(url, "/", random.IntN(keys)), strings.NewReader(body))
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s", request.URL, response.Status)
		}
		_, err = io.Copy(io.Discard, response.Body)
		return err
	}
}

// A script gives the text of a job's nth request.
type script func(n int, random *rand.Rand) string

// lines writes requests to the server's input. A request that fails ends the reader, and so the run.
func lines(perSecond float64, text script) job {
	return job{perSecond: perSecond, connect: func(s *server) sender {
		return func(n int, random *rand.Rand) error {
			_, err := fmt.Fprintln(s.input, text(n, random))
			return err
		}
	}}
}

// withKey fills a format with a random key under keys.
func withKey(format string, keys int) script {
	return func(_ int, random *rand.Rand) string { return fmt.Sprintf(format, random.IntN(keys)) }
}

// commands sends Redis commands, whose words hold no spaces.
func commands(perSecond float64, text script) job {
	return job{perSecond: perSecond, connect: func(s *server) sender {
		connection, err := net.Dial("tcp", s.address)
		must(s.t, err)
		s.t.Cleanup(func() { _ = connection.Close() })
		replies := bufio.NewReader(connection)
		return func(n int, random *rand.Rand) error {
			words := strings.Fields(text(n, random))
			request := fmt.Appendf(nil, "*%d\r\n", len(words))
			for _, word := range words {
				request = fmt.Appendf(request, "$%d\r\n%s\r\n", len(word), word)
			}
			_ = connection.SetDeadline(time.Now().Add(patience))
			if _, err := connection.Write(request); err != nil {
				return err
			}
			return skipReply(replies)
		}
	}}
}

func skipReply(replies *bufio.Reader) error {
	line, err := replies.ReadString('\n')
	if err != nil {
		return err
	}
	count, _ := strconv.Atoi(strings.TrimSpace(line[1:]))
	switch {
	case line[0] == '-':
		return fmt.Errorf("redis answered %q", line)
	case line[0] == '$' && count >= 0:
		_, err = replies.Discard(count + len("\r\n"))
	case line[0] == '*':
		for ; count > 0 && err == nil; count-- {
			err = skipReply(replies)
		}
	}
	return err
}

func letters(random *rand.Rand, count int) string {
	text := make([]byte, count)
	for i := range text {
		text[i] = 'a' + byte(random.Uint32()%26)
	}
	return string(text)
}
