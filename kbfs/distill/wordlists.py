"""Lists of words. They are in lower case, without accents."""


def listed(text: str) -> frozenset[str]:
    return frozenset(text.split())


# No score and no project's name makes a line with one of these safe to keep.
PRIVATE = (
    *listed("""therapist therapy divorce layoff layoffs recruiter salary resignation mortgage
    terapeuta terapia divorcio demissao recrutador recrutadora salario curriculo"""),
    *("job interview", "job search", "job offer", "job application", "cover letter", "my resume"),
    *("my cv", "my doctor", "my client", "sick leave", "entrevista de emprego", "meu cliente"),
)
