# A nested logit with standard errors by mlogit.
suppressMessages(library(mlogit))

arguments <- commandArgs(trailingOnly = TRUE)
shape <- as.integer(arguments[-1])
cases <- shape[1]
width <- shape[2]
read_array <- function(name) {
  path <- file.path(arguments[1], name)
  if (file.exists(path)) readBin(path, "double", file.size(path) / 8)
}

long <- as.data.frame(matrix(read_array("x"), ncol = shape[3], byrow = TRUE))
# Its nested logit gives an absent row a utility of 0, so a fixed penalty removes it instead.
long$absent <- 1 - read_array("available")
formula <- as.formula(paste("chosen ~", paste(names(long), collapse = " + "), "| 0"))
long$case <- rep(seq_len(cases), each = width)
long$alternative <- factor(rep(seq_len(width), cases))
long$chosen <- as.integer(long$alternative) == read_array("chosen")[long$case] + 1
data <- dfidx(long, idx = c("case", "alternative"))

# Every alternative needs a nest. With one true nest, all share its lambda.
nest_of <- read_array("nests")
shared <- max(nest_of) == 0
nest_of[nest_of < 0] <- max(nest_of) + seq_len(sum(nest_of < 0))
nests <- split(levels(long$alternative), paste0("nest", nest_of))

fit <- function(method, tolerance) {
  model <- do.call("mlogit", list(
    formula, quote(data), nests = nests, un.nest.el = shared, constPar = c(absent = -30),
    method = method, tol = tolerance, ftol = 0
  ))
  vcov(model)
  model$coefficients[names(model$coefficients) != "absent"]
}

requests <- file("stdin", "r")
while (length(request <- scan(requests, "", nlines = 1, quiet = TRUE))) {
  started <- Sys.time()
  answer <- fit(request[1], as.numeric(request[2]))
  seconds <- as.numeric(Sys.time() - started, units = "secs")
  memory <- gc()
  peak <- sum(memory[, ncol(memory)]) * 2^20
  cat("\nreply", seconds, peak, "unknown", sprintf("%.17g", answer), "\n")
  flush(stdout())
}
