# Times one R peer, for peers.py:
#
#     Rscript peers.R JOB DATA_DIRECTORY MAX_REPEATS REPEAT_SECONDS
#
# The last line printed is "seconds,log-likelihood,version", or "absent" if the package is not
# installed. A fit is timed from formula and data frame to standard errors, by maximum likelihood
# unless its job says otherwise.

arguments <- commandArgs(trailingOnly = TRUE)
max_repeats <- as.integer(arguments[3])
repeat_seconds <- as.numeric(arguments[4])

read <- function(name) read.csv(file.path(arguments[2], paste0(name, ".csv")))

paquid <- read("paquid")
paquid$t <- (paquid$age - 65) / 10
fluency <- paquid[!is.na(paquid$IST), c("ID", "IST", "age", "t", "CEP")]
paquid <- paquid[!is.na(paquid$MMSE), c("ID", "MMSE", "t", "CEP")]
paquid$wrong <- 30 - paquid$MMSE
paquid$level <- ordered(paquid$MMSE)
paquid$subject <- factor(paquid$ID)

hads <- read("hads")
items <- hads[!duplicated(hads$ID), startsWith(names(hads), "hads_")]
items <- items[rowSums(!is.na(items)) > 0, ]

schools <- read("egsingle")
schools$grade <- cut(schools$math, c(-Inf, -2:2, Inf), ordered_result = TRUE)
schools$child <- factor(schools$childid)
schools$school <- factor(schools$schoolid)

finish <- function(fit) {
  vcov(fit)
  as.numeric(logLik(fit))
}

fit_tmb <- function(formula, family) finish(glmmTMB(formula, paquid, family = family))
counts <- cbind(MMSE, wrong) ~ t * CEP + (t | subject)

fit_lcmm <- function(link, random = ~t) {
  lcmm(
    MMSE ~ t * CEP,
    random = random, subject = "ID", link = link, data = paquid, verbose = FALSE,
    computeDiscrete = FALSE
  )
}

fit_lmer <- function(formula, data) {
  finish(lmer(formula, data, REML = FALSE, control = lmerControl(calc.derivs = FALSE)))
}

# `run` is timed and returns the log-likelihood.
job <- function(package, run) list(package = package, run = run)

jobs <- list(
  # Laplace: clmm has no quadrature for a random slope.
  clmm = job("ordinal", function() {
    finish(clmm(level ~ t * CEP + (t | subject), data = paquid, link = "probit"))
  }),
  clmm_schools = job("ordinal", function() {
    finish(clmm(grade ~ year + (1 | child) + (1 | school), data = schools, link = "probit"))
  }),
  lmer = job("lme4", function() fit_lmer(MMSE ~ t * CEP + (t | subject), paquid)),
  lmer_schools = job("lme4", function() {
    fit_lmer(math ~ year + lowinc + (year | child) + (1 | school), schools)
  }),
  mirt = job("mirt", function() {
    extract.mirt(mirt(items, 1, "graded", SE = TRUE, verbose = FALSE), "logLik")
  }),
  gamm = job("mgcv", function() {
    formula <- IST ~ s(age, bs = "cr") + CEP
    finish(gamm(formula, random = list(ID = ~t), data = fluency, method = "REML")$lme)
  }),
  tmb_binomial = job("glmmTMB", function() fit_tmb(counts, binomial())),
  tmb_betabinomial = job("glmmTMB", function() fit_tmb(counts, betabinomial())),
  # Standard errors would need refit(), which is left out in flexmix's favour.
  flexmix = job("flexmix", function() {
    fit <- stepFlexmix(
      cbind(MMSE, wrong) ~ t | subject,
      data = paquid, k = 8, nrep = 5, verbose = FALSE, control = list(minprior = 0),
      model = FLXMRglmfix(family = "binomial", fixed = ~ CEP + t:CEP)
    )
    fit@logLik
  }),
  gamlss_mx = job("gamlss.mx", function() {
    fit <- gamlssNP(
      cbind(MMSE, wrong) ~ t * CEP,
      random = ~ t | subject, data = paquid, family = BB, K = 4, mixture = "np",
      control = NP.control(trace = FALSE), plot.opt = 0
    )
    -deviance(fit) / 2
  }),
  lcmm_threshold = job("lcmm", function() fit_lcmm("thresholds", ~1)$loglik),
  lcmm_beta = job("lcmm", function() fit_lcmm("beta")$loglik),
  lcmm_splines = job("lcmm", function() fit_lcmm("5-quant-splines")$loglik),
  lcmm_classes = job("lcmm", function() {
    fit <- gridsearch(
      lcmm(
        MMSE ~ t * CEP,
        random = ~t, mixture = ~t, ng = 3, subject = "ID", link = "beta", data = paquid,
        verbose = FALSE, computeDiscrete = FALSE
      ),
      rep = 20, maxiter = 15, minit = fit_lcmm("beta")
    )
    fit$loglik
  })
)

chosen <- jobs[[arguments[1]]]
if (!suppressMessages(require(chosen$package, character.only = TRUE, quietly = TRUE))) {
  cat("absent\n")
  quit()
}

# The same repeat rule as measure() in common.py.
times <- numeric()
while (length(times) < max_repeats && sum(times) < repeat_seconds) {
  set.seed(1)
  start <- Sys.time()
  loglike <- chosen$run()
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
version <- paste(chosen$package, packageVersion(chosen$package), "on R", getRversion())
cat(sprintf("\n%.6f,%.6f,%s\n", min(times), if (is.na(loglike)) NaN else loglike, version))
