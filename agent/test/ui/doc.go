// Package ui tests the web view in Chromium, and the command that serves it. It may depend on any
// package of the agent.
package ui
