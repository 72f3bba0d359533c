#pragma once

#include <functional>
#include <string>
#include <vector>

// What the job scripts ask of the program before they launch it. None of this starts MPI, and each
// function returns the exit code.
namespace lockstep {

// Prints `text`, or the error that it throws.
int answer(const std::function<std::string()>& text);

// `trainer --split-words TEXT`: one word on each line.
int print_words(const std::string& text);

// `trainer --deaf-to-term PROGRAM...`. A scheduler sends TERM to every process of a job, and Open
// MPI's launcher and daemons would answer by killing the ranks before they have saved.
int run_deaf_to_term(std::vector<std::string> command);

}  // namespace lockstep
