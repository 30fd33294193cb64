billing:
  refund: Wants money back
  invoice: Needs an invoice or a receipt
technical:
  crash: The app crashes or shows an error
  login: Cannot sign in
