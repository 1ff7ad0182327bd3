//go:build corpus

package corpus

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// On a busy machine a round trip can take longer than the gap between two requests.
const mostUnanswered = 4 * largestBatch

// A script gives the text of a job's nth request.
type script func(n int, random *rand.Rand) string

// withKey fills a format with a random key under keys.
func withKey(format string, keys int) script {
	return func(_ int, random *rand.Rand) string { return fmt.Sprintf(format, random.IntN(keys)) }
}

// lines writes requests to the server's input. A request that fails ends the reader, and so the run.
func lines(perSecond float64, text script) job {
	return job{perSecond: perSecond, request: text, connect: func(s *server) sender {
		return func(requests []string) error {
			_, err := fmt.Fprintln(s.input, strings.Join(requests, "\n"))
			return err
		}
	}}
}

// pipelined sends requests to the server's address without waiting for each answer.
func pipelined(perSecond float64, request script, checkAnswer func(*bufio.Reader) error) job {
	return job{perSecond: perSecond, request: request, connect: func(s *server) sender {
		connection, err := net.Dial("tcp", s.address)
		must(s.t, err)
		unanswered, failure := make(chan struct{}, mostUnanswered), make(chan error, 1)
		s.t.Cleanup(func() { _ = connection.Close(); close(unanswered) })
		go func() {
			answers := bufio.NewReaderSize(connection, 64<<10)
			for range unanswered {
				_ = connection.SetDeadline(time.Now().Add(patience))
				if err := checkAnswer(answers); err != nil {
					failure <- err
					return
				}
			}
		}()
		return func(requests []string) error {
			for range requests {
				select {
				case err := <-failure:
					return err
				case unanswered <- struct{}{}:
				}
			}
			_, err := io.WriteString(connection, strings.Join(requests, ""))
			return err
		}
	}}
}

// get asks for /route/KEY, with a random key under keys.
func get(perSecond float64, route string, keys int) job {
	return pipelined(perSecond, withKey("GET /"+route+"/%d HTTP/1.1\r\nHost: shop\r\nAccept-Encoding: gzip\r\n\r\n", keys), checkHTTPAnswer)
}

func post(perSecond float64, route, body string) job {
	request := fmt.Sprintf("POST /%s/0 HTTP/1.1\r\nHost: shop\r\nContent-Length: %d\r\n\r\n%s", route, len(body), body)
	return pipelined(perSecond, func(int, *rand.Rand) string { return request }, checkHTTPAnswer)
}

// getSecurely makes a new TLS connection for each request.
func getSecurely(perSecond float64, route string, keys int) job {
	return job{perSecond: perSecond, request: withKey("/"+route+"/%d", keys), connect: func(s *server) sender {
		transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: s.certificates}}
		client := &http.Client{Transport: transport, Timeout: patience}
		fetch := func(path string) error {
			response, err := client.Get("https://" + s.secureAddress + path)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			return checkResponse(response)
		}
		return func(paths []string) (err error) {
			for _, path := range paths {
				err = errors.Join(err, fetch(path))
			}
			return err
		}
	}}
}

func checkHTTPAnswer(answers *bufio.Reader) error {
	response, err := http.ReadResponse(answers, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return checkResponse(response)
}

func checkResponse(response *http.Response) error {
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %s", response.Status)
	}
	_, err := io.Copy(io.Discard, response.Body)
	return err
}

// commands sends Redis commands, whose words hold no spaces.
func commands(perSecond float64, text script) job {
	return pipelined(perSecond, func(n int, random *rand.Rand) string {
		words := strings.Split(text(n, random), " ")
		request := fmt.Appendf(nil, "*%d\r\n", len(words))
		for _, word := range words {
			request = fmt.Appendf(request, "$%d\r\n%s\r\n", len(word), word)
		}
		return string(request)
	}, checkRedisAnswer)
}

func checkRedisAnswer(answers *bufio.Reader) error {
	line, err := answers.ReadString('\n')
	if err != nil {
		return err
	}
	if line[0] == '-' {
		return fmt.Errorf("redis answered %q", line)
	}
	if length, _ := strconv.Atoi(strings.TrimSpace(line[1:])); line[0] == '$' && length >= 0 {
		_, err = answers.Discard(length + len("\r\n"))
	}
	return err
}

var someLetters = func() string {
	text, random := make([]byte, mib), rand.New(rand.NewPCG(1, 1))
	for i := range text {
		text[i] = 'a' + byte(random.IntN(26))
	}
	return string(text)
}()

func letters(random *rand.Rand, count int) string {
	return someLetters[random.IntN(len(someLetters)-count):][:count]
}
